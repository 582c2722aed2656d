/* Pinned memory that one queued copy or kernel borrows. */
#ifndef CM_TRANSFER_SCRATCH_H
#define CM_TRANSFER_SCRATCH_H

#include "memory/block.h"

/* A block that no queued work touches, or NULL if none can be had. */
cm_block *cm_scratch_take(const cm_queue *queue, size_t size);

/* Notes that the work queued so far uses the block, and passes `status` on. */
cm_status cm_scratch_mark(cm_block *block, const cm_queue *queue, cm_status status);

/* Marks it and gives it back. NULL is fine. */
cm_status cm_scratch_give(cm_block *block, const cm_queue *queue, cm_status status);

#endif
