#include "coherence/stable.h"

#include "base/pause.h"
#include "coherence/poison.h"
#include "memory/cache.h"
#include "memory/reservations.h"
#include "memory/sources.h"
#include "memory/watch.h"
#include "memory/withheld.h"
#include "storage/conflicts.h"
#include "transfer/devices.h"

cm_status cm_stable_provide(cm_storage *storage, size_t max_size)
{
    CM_TRY(cm_device_prepare(storage->device));
    if (max_size == 0)
        max_size = cm_backend->device_memory(storage->device);
    CM_TRY(cm_block_reserve(storage->device, cm_side_bytes(max_size), &storage->device_block));
    CM_TRY(cm_stable_allow(storage, storage->capacity));
    CM_TRY(cm_stable_map(storage, storage->capacity));
    if (cm_checking())
        cm_check_arm_block(storage->device_block, storage->ranges.size);
    return CM_OK;
}

size_t cm_stable_max_size(const cm_storage *storage)
{
    return cm_reservation_limit(storage->device_block->reservation) - cm_side_bytes(0);
}

cm_status cm_stable_allow(const cm_storage *storage, size_t capacity)
{
    if (capacity > cm_stable_max_size(storage))
        return cm_fail(CM_ERROR_RANGE, "%zu bytes exceed the stable buffer's max_size of %zu",
                       capacity, cm_stable_max_size(storage));
    return CM_OK;
}

size_t cm_stable_headroom(const cm_storage *storage, size_t size)
{
    const cm_block *block = storage->device_block;
    size_t bytes =
        cm_side_bytes(size) <= block->size ? block->size : cm_reservation_next(block->reservation);
    return cm_min(bytes - cm_side_bytes(0), cm_stable_max_size(storage));
}

cm_status cm_stable_map(cm_storage *storage, size_t capacity)
{
    cm_block *block = storage->device_block;
    CM_TRY(cm_cache_extend(block, cm_side_bytes(capacity)));
    return block->watch ? cm_watch_grow(block) : CM_OK;
}

static void unmap(cm_block *block, size_t kept)
{
    cm_cache_cut(block, kept);
    if (block->watch)
        cm_watch_cut(block);
}

/* Kernels on columns may have been launched before the failure. */
void cm_stable_take_back(cm_storage *storage, size_t bytes)
{
    cm_block *block = storage->device_block;
    cm_grid tail = cm_grid_of((cm_span){bytes, block->size});
    if (bytes < block->size && cm_uses_order(&block->uses, &tail, true, NULL) == CM_OK)
        unmap(block, bytes);
}

bool cm_stable_has_tail(const cm_storage *storage)
{
    const cm_block *block = storage->device_block;
    return !cm_is_leased(block) &&
           cm_reservation_fit(block->reservation, cm_side_bytes(storage->ranges.size)) <
               block->size;
}

cm_status cm_stable_await_tail(cm_storage *storage, cm_waiter *waiter)
{
    CM_TRY(cm_opens_allow_move(storage, CM_DEVICE));
    CM_TRY(cm_waiter_await(waiter, storage, &storage->device_block->uses, &cm_all_bytes, true));
    if (cm_lease_hides_work(storage->device_block))
        return CM_PAUSED(cm_backend->synchronize_device(storage->device));
    return cm_is_exposed(storage, CM_DEVICE) ? cm_await_exposed(storage) : CM_OK;
}

void cm_stable_unmap_tail(cm_storage *storage)
{
    unmap(storage->device_block, cm_side_bytes(storage->ranges.size));
}
