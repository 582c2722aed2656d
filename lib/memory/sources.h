/* Getting blocks from their sources, and returning them. cache.h stands in front of this. */
#ifndef CM_MEMORY_SOURCES_H
#define CM_MEMORY_SOURCES_H

#include "memory/block.h"

#include <cmbuffer/runtime.h>

/* Only while the runtime is stopped. NULL restores the library's own. */
void cm_block_set_allocator(cm_side side, const cm_allocator *allocator);
bool cm_block_has_allocator(cm_block_kind kind);

cm_status cm_block_create(cm_block_kind kind, int device, size_t size, cm_block **out);

/* A stable block of no bytes, with addresses for `size`. */
cm_status cm_block_reserve(int device, size_t size, cm_block **out);

/* A block over the caller's memory. Device memory may turn out to be on another device. Failing to
 * pin is no error. */
cm_status cm_block_wrap(cm_side side, int device, void *memory, size_t size, bool pin,
                        cm_block **out);

/* Unpins the caller's memory, so that it may be freed before the block is. */
void cm_foreign_detach(cm_block *block);

/* Waits until no work can touch the block. */
cm_status cm_block_await(cm_block *block);

/* For a block that no work touches, and that has no lease. It calls the on_free of wrapped memory.
 */
void cm_block_destroy(cm_block *block);

#endif
