#include "storage/sides.h"

#include "base/pause.h"
#include "memory/cache.h"

size_t cm_side_bytes(size_t capacity)
{
    return capacity + (cm_checking() ? CM_GUARD_BYTES : 0);
}

static cm_block_kind kind_of(const cm_storage *storage, cm_side side)
{
    if (side == CM_DEVICE && !cm_is_single_copy(storage))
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

cm_status cm_side_take(const cm_storage *storage, cm_side side, size_t capacity,
                       const cm_queue *queue, cm_block **out)
{
    cm_block *block;
    CM_TRY(cm_cache_take(kind_of(storage, side), storage->device, cm_side_bytes(capacity),
                         side == CM_DEVICE ? queue : NULL, &block));
    cm_status status = cm_side_require_mapped(storage, block);
    if (status == CM_OK)
        *out = block;
    else
        cm_cache_give(block);
    return status;
}

bool cm_has_unseen_work(cm_storage *storage, cm_side side)
{
    return cm_is_exposed(storage, side) && cm_side_block(storage, side)->kind != CM_BLOCK_WRAPPED;
}

cm_status cm_await_exposed(cm_storage *storage)
{
    if (!cm_has_unseen_work(storage, CM_HOST) && !cm_has_unseen_work(storage, CM_DEVICE))
        return CM_OK;
    uint64_t start = cm_nanoseconds();
    cm_status status = CM_PAUSED(cm_backend->synchronize_device(storage->device));
    cm_traffic_waited(storage->owner->traffic.row, start);
    return status;
}
