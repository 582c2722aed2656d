/* A storage has a side on the host and one on the device, and each gets a block of memory when
 * it is needed. This file puts blocks into sides, and takes them out. */
#include "storage/sides.h"

#include "base/lock.h"
#include "memory/cache.h"
#include "storage/accesses.h"
#include "storage/sharing.h"

cm_block_kind cm_side_kind(const cm_storage *storage, cm_side side)
{
    if (!cm_is_host_memory(storage, side))
        return CM_BLOCK_DEVICE;
    if (storage->flags & CM_BUFFER_WRITE_COMBINED)
        return CM_BLOCK_WRITE_COMBINED;
    return storage->flags & CM_BUFFER_PAGEABLE ? CM_BLOCK_PAGEABLE : CM_BLOCK_PINNED;
}

cm_status cm_side_require_mapped(const cm_storage *storage, const cm_block *block)
{
    if (cm_is_single_copy(storage) && !block->place.mapped)
        return cm_fail(CM_ERROR_HOST_MEMORY, "cannot pin %zu bytes for a single copy", block->size);
    return CM_OK;
}

void cm_side_install(cm_storage *storage, cm_side side, cm_block *block)
{
    cm_lock();
    bool is_missing = !cm_side_block(storage, side);
    if (is_missing)
        *cm_side_slot(storage, side) = block;
    cm_unlock();
    if (!is_missing)
        cm_cache_give(block);
}

cm_block *cm_side_replace(cm_storage *storage, cm_side side, cm_block *block)
{
    cm_block *old = cm_side_block(storage, side);

    /* So that cm_buffer_wait() still covers the work on the old block. */
    cm_block *remaining = block ? block : cm_used_block(storage, cm_other(side));
    if (remaining && cm_used_block(storage, side))
        cm_pending_inherit(&remaining->pending, &old->pending);
    *cm_side_slot(storage, side) = block;
    if (!block)
        cm_ranges_set(&storage->ranges, cm_whole(storage), CM_BOTH, cm_only_on(cm_other(side)));
    if (side == CM_HOST)
        cm_opens_lose_old_bytes(storage);
    else
        storage->is_fresh = false;
    cm_sharing_update(storage);
    return old;
}
