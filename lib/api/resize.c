/* Changing a buffer's memory while keeping its contents: resize, evict and swap. */
#include "coherence/call.h"
#include "coherence/capacity.h"
#include "coherence/ensure.h"
#include "coherence/poison.h"
#include "coherence/stable.h"
#include "coherence/zeros.h"
#include "geometry/region.h"
#include "memory/cache.h"
#include "storage/sharing.h"

static cm_status relocate(cm_relocation *move, cm_span gained, cm_claims *set)
{
    CM_TRY(cm_relocation_allow(move));
    CM_TRY(cm_relocation_take(move, set->queue));
    CM_TRY(cm_relocation_await(move));
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        CM_TRY(cm_relocation_carry(move, side, set));
    CM_TRY(cm_zeros_write_gained(move, gained, set->queue));
    cm_relocation_commit(move);
    return CM_OK;
}

/* `size` is the one that the buffer is about to have. */
static cm_status set_capacity(cm_call *call, size_t capacity, size_t size)
{
    cm_relocation move = {.storage = call->parts[0].storage, .capacity = capacity};
    cm_status status = relocate(&move, (cm_span){move.storage->ranges.size, size}, &call->claims);
    if (status != CM_OK)
        cm_relocation_undo(&move);
    cm_relocation_end(&move);
    return status;
}

static cm_status grow(cm_call *call, size_t size)
{
    size_t ample = cm_ample_capacity(call->parts[0].storage, size);
    cm_status status = set_capacity(call, ample, size);
    return ample > size && cm_is_out_of_memory(status) ? set_capacity(call, size, size) : status;
}

static cm_status claim_root(cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++)
        CM_TRY(cm_require_root(call->buffers[i]));
    return cm_call_claim_storages(call);
}

static cm_status resize(cm_call *call, size_t size)
{
    CM_TRY(claim_root(call));
    CM_TRY(cm_require_size(size));
    cm_storage *storage = call->parts[0].storage;
    size_t old_size = storage->ranges.size;
    uint32_t paints = size > old_size && old_size > 0;
    if (size < old_size)
        CM_TRY(cm_allow_cut(storage, size));
    if (size > old_size) /* an exposed side gets zeros */
        CM_TRY(cm_sharing_allow_write(storage));
    CM_TRY(paints ? cm_ranges_promise(&storage->ranges, paints) : CM_OK);
    cm_status status = size > storage->capacity
                           ? grow(call, size)
                           : cm_zeros_write_gained(&(cm_relocation){.storage = storage},
                                                   (cm_span){old_size, size}, &call->queue);
    if (status == CM_OK)
        cm_validity_resize(storage, size);
    cm_ranges_redeem(&storage->ranges, paints);
    if (status != CM_OK && storage->exposed && cm_checking()) /* zeros may lie over the guards */
        cm_check_arm(storage, (cm_span){0, 0});
    CM_TRY(status);
    cm_traffic_sized(&storage->owner->traffic, size);
    if (cm_checking())
        cm_check_arm(storage, (cm_span){cm_min(old_size, size), size});
    return CM_OK;
}

static cm_status reserve(cm_call *call, size_t capacity)
{
    CM_TRY(claim_root(call));
    CM_TRY(cm_require_size(capacity));
    const cm_storage *storage = call->parts[0].storage;
    return capacity > storage->capacity ? set_capacity(call, capacity, storage->ranges.size)
                                        : CM_OK;
}

static cm_status shrink_to_fit(cm_call *call)
{
    CM_TRY(claim_root(call));
    cm_storage *storage = call->parts[0].storage;
    size_t size = storage->ranges.size;
    bool unmaps = cm_is_stable(storage) && cm_stable_has_tail(storage);
    CM_TRY(unmaps ? cm_stable_await_tail(storage, &call->claims.waiter) : CM_OK);
    if (storage->capacity > size && !cm_wraps_memory(storage))
        CM_TRY(set_capacity(call, size, size));
    if (unmaps)
        cm_stable_unmap_tail(storage);
    return CM_OK;
}

static cm_status evict(cm_call *call, cm_side side)
{
    CM_TRY(claim_root(call));
    CM_TRY(cm_require_side(side));
    cm_storage *storage = call->parts[0].storage;
    if (side == CM_DEVICE && cm_is_spilled(storage))
        storage->has_spilled = false;
    if (!cm_side_block(storage, side))
        return CM_OK;
    if (cm_is_single_copy(storage) || cm_is_exposed(storage, side))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the %s side is %s", cm_side_name(side),
                       cm_is_single_copy(storage) ? "the single copy" : "exposed");
    if (side == CM_DEVICE && cm_is_stable(storage))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the device side is stable");
    CM_TRY(cm_opens_allow_move(storage, side));

    cm_side other = cm_other(side);
    cm_span all = cm_whole(storage);
    if (cm_is_stale(storage, other, all)) {
        if (other == CM_HOST)
            CM_TRY(cm_opens_allow_download(storage, all));
        CM_TRY(cm_side_ensure(storage, other, &call->queue));
        CM_TRY(cm_validity_refresh(storage, other, all, &call->queue, &call->claims.waiter));
    }
    cm_validity_drop_side(storage, side);
    storage->has_spilled &= side == CM_HOST;
    cm_cache_give(cm_replace_block(storage, side, NULL));
    return CM_OK;
}

cm_status cm_buffer_resize(cm_buffer *buffer, size_t size, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = resize(&call, size);
    return cm_cache_tidy_after(cm_call_end(&call, __func__));
}

cm_status cm_buffer_reserve(cm_buffer *buffer, size_t capacity, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = reserve(&call, capacity);
    return cm_cache_tidy_after(cm_call_end(&call, __func__));
}

cm_status cm_buffer_shrink_to_fit(cm_buffer *buffer, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = shrink_to_fit(&call);
    return cm_cache_tidy_after(cm_call_end(&call, __func__));
}

cm_status cm_buffer_evict(cm_buffer *buffer, cm_side side, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = evict(&call, side);
    return cm_call_end(&call, __func__);
}

static cm_status swap(cm_call *call, cm_buffer *a, cm_buffer *b)
{
    CM_TRY(claim_root(call));
    cm_storage *first = a->storage, *second = b->storage;
    if (first->ranges.size != second->ranges.size && (a->views || b->views))
        return cm_fail(CM_ERROR_BUSY, "a view is alive, and the sizes %zu and %zu differ",
                       first->ranges.size, second->ranges.size);
    cm_attach(a, second);
    cm_attach(b, first);
    return CM_OK;
}

cm_status cm_buffer_swap(cm_buffer *a, cm_buffer *b)
{
    cm_call call;
    cm_call_init(&call, a, NULL, NULL);
    cm_call_add_source(&call, b, NULL);
    while (cm_call_attempt(&call))
        call.status = a == b ? CM_OK : swap(&call, call.buffers[0], call.buffers[1]);
    return cm_call_end(&call, __func__);
}
