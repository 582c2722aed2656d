/* Getting blocks from their sources, and returning them. cache.h stands in front of this. */
#ifndef CM_MEMORY_SOURCES_H
#define CM_MEMORY_SOURCES_H

#include "memory/block.h"

#include <cmbuffer/runtime.h>

/* Only while the runtime is stopped. NULL restores the library's own. */
void cm_block_set_allocator(cm_side side, const cm_allocator *allocator);
bool cm_block_has_allocator(cm_block_kind kind);

/* What the next device block of this size would take from the budget. */
size_t cm_block_next_charge(int device, size_t size);

cm_status cm_block_create(cm_block_kind kind, int device, size_t size, cm_block **out);

/* A stable block of no bytes, with addresses for `size`. */
cm_status cm_block_reserve(int device, size_t size, cm_block **out);

/* Make a stable block large enough for `size`, and no larger than that needs. Both pause. */
cm_status cm_block_extend(cm_block *block, size_t size);
void cm_block_cut(cm_block *block, size_t size);

/* A block over the caller's memory. Device memory may turn out to be on another device. */
cm_status cm_block_wrap(cm_side side, int device, void *memory, size_t size, bool pin,
                        cm_block **out);

/* Waits until no work can touch the block. */
cm_status cm_block_await(cm_block *block);

/* Waits first, and withholds the block if that fails. Like making a block, this pauses. */
cm_status cm_block_destroy(cm_block *block);

#endif
