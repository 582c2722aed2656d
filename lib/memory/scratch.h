/* Pinned memory that one queued copy or kernel borrows. */
#ifndef CM_MEMORY_SCRATCH_H
#define CM_MEMORY_SCRATCH_H

#include "memory/block.h"

/* A block that no queued work touches, or NULL if none can be had. This waits for `queue` only if
 * memory is short, or hundreds of MiB of such blocks are busy. */
cm_block *cm_scratch_take(const cm_queue *queue, size_t size);

/* Notes that the work queued so far uses the block, and passes `status` on. */
cm_status cm_scratch_mark(cm_block *block, const cm_queue *queue, cm_status status);

/* Gives it back with its pending work. This frees nothing, since that would wait for the
 * device. NULL is fine. */
void cm_scratch_give(cm_block *block);

/* Marks it and gives it back. NULL is fine. */
cm_status cm_scratch_give_after(cm_block *block, const cm_queue *queue, cm_status status);

/* Frees all that was given back. */
cm_status cm_scratch_trim(void);

#endif
