/* Blocks kept for reuse: one cache for each device, one for shadows and one for staging. A block
 * keeps its uses while it is cached, so giving it back waits only if the cache overflows. */
#ifndef CM_MEMORY_CACHE_H
#define CM_MEMORY_CACHE_H

#include "memory/block.h"

/* The size of the block that a request gets: at most an eighth more, or 256 bytes. */
size_t cm_cache_round(size_t size);

/* The block may come with uses, which the taker orders like its own. */
cm_status cm_cache_take(cm_block_kind kind, int device, size_t size, cm_block **out);
cm_status cm_cache_take_staging(const cm_queue *queue, size_t size, cm_block **out);

void cm_cache_give(cm_block *block); /* NULL is fine */

void cm_cache_trim(void);

#endif
