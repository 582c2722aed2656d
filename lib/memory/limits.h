/* How much each cache may keep, and freeing the rest. Freeing waits for the whole device. */
#ifndef CM_MEMORY_LIMITS_H
#define CM_MEMORY_LIMITS_H

#include "memory/bins.h"

/* Puts `block` into its cache, or frees it. */
void cm_limits_keep(cm_block *block);

/* Whether the block would fit beside all that counts as cached. */
bool cm_limits_have_room(const cm_block *block);

/* Frees what the cache for `kind` holds beyond its limit. */
void cm_limits_enforce(cm_block_kind kind, int device);

/* Frees the spent blocks, and the surplus of caches with a default limit. The caller holds no lock.
 */
void cm_cache_free_surplus(void);

/* Frees all of a cache, and waits until other threads have freed what they took from it. */
cm_status cm_limits_empty(cm_bins *bins);

/* Grows whenever a block is freed here. */
uint64_t cm_limits_freed(void);

#endif
