/* Changing a buffer's memory while keeping its contents: resize, evict and swap. */
#include "coherence/call.h"
#include "coherence/ensure.h"
#include "coherence/poison.h"
#include "coherence/strays.h"
#include "geometry/region.h"
#include "memory/cache.h"

static cm_status require_root(const cm_buffer *buffer)
{
    if (buffer->root != buffer)
        return cm_fail(CM_ERROR_UNSUPPORTED, "this call is for the parent, not for a view");
    return CM_OK;
}

static bool wraps_memory(const cm_storage *storage)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        const cm_block *block = cm_own_block(storage, side);
        if (block && block->kind == CM_BLOCK_WRAPPED)
            return true;
    }
    return false;
}

/* Whether the side needs another block to have `capacity`. */
static bool must_move(const cm_storage *storage, cm_side side, size_t capacity)
{
    const cm_block *block = cm_own_block(storage, side);
    size_t needed = cm_side_bytes(capacity);
    return block && (capacity > storage->capacity ? block->size < needed
                                                  : block->size > cm_bins_round(needed));
}

static cm_status carry(cm_call *call, cm_side side, cm_block *block)
{
    const cm_part *whole = call->parts;
    cm_storage *storage = whole->storage;
    if (cm_checking())
        cm_check_arm_block(block, whole->shape.size);
    if (whole->shape.size == 0)
        return CM_OK;
    cm_endpoint target = cm_block_endpoint(block, whole->shape.size),
                source = cm_side_endpoint(whole, side);
    cm_states states = cm_is_exposed(storage, side) ? CM_ANY_STATE : cm_current_on(storage, side);
    return cm_flow_run(&(cm_flow){&target, &source, .only = states,
                                  .queue = side == CM_DEVICE ? &call->queue : NULL,
                                  .waiter = &call->claims.waiter});
}

static cm_status take_blocks(cm_call *call, size_t capacity, cm_block **blocks)
{
    cm_storage *storage = call->parts[0].storage;
    for (cm_side side = CM_DEVICE; side >= CM_HOST; side--)
        if (must_move(storage, side, capacity))
            CM_TRY(cm_opens_allow_move(storage, side));
    for (cm_side side = CM_DEVICE; side >= CM_HOST; side--)
        if (must_move(storage, side, capacity))
            CM_TRY(cm_side_take(storage, side, capacity, &call->queue, &blocks[side]));
    return CM_OK;
}

/* Puts `block`, which may be NULL, in the side's place, and gives the one that the cache gets. */
static cm_block *replace_block(cm_storage *storage, cm_side side, cm_block *block)
{
    cm_block *old = cm_side_block(storage, side);
    *cm_slot(storage, side) = block;
    storage->provisional &= side != CM_DEVICE;
    return cm_checking() ? cm_strays_retire(storage, side, old) : old;
}

/* The shadow goes first: it may have to wait, and the call can start again until bytes move. */
static cm_status set_capacity(cm_call *call, size_t capacity)
{
    cm_storage *storage = call->parts[0].storage;
    if (wraps_memory(storage))
        return cm_fail(CM_ERROR_UNSUPPORTED, "wrapped memory of %zu bytes cannot grow",
                       storage->capacity);
    cm_block *blocks[CM_DEVICE + 1] = {0};
    cm_status status = take_blocks(call, capacity, blocks);
    bool exposed_moves = (blocks[CM_HOST] && cm_is_exposed(storage, CM_HOST)) ||
                         (blocks[CM_DEVICE] && cm_is_exposed(storage, CM_DEVICE));
    if (status == CM_OK && exposed_moves)
        status = cm_await_exposed(storage);
    for (cm_side side = CM_HOST; side <= CM_DEVICE && status == CM_OK; side++)
        if (blocks[side])
            status = carry(call, side, blocks[side]);

    if (status == CM_OK) {
        storage->capacity = capacity;
        for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
            if (blocks[side])
                blocks[side] = replace_block(storage, side, blocks[side]);
    }
    cm_cache_give(blocks[CM_HOST]);
    cm_cache_give(blocks[CM_DEVICE]);
    return status;
}

static cm_status allow_cut(cm_storage *storage, size_t size)
{
    const cm_interval *views = storage->owner->views;
    if (views && views->reach > size)
        return cm_fail(CM_ERROR_BUSY, "a view that ends at %zu would not fit in %zu bytes",
                       views->reach, size);
    return cm_opens_allow_cut(storage, size);
}

/* Doubling keeps growth linear in total, but must not fail where the size itself fits. */
static cm_status grow(cm_call *call, size_t size)
{
    size_t doubled = cm_min(2 * call->parts[0].storage->capacity, CM_MAX_SIZE);
    if (doubled > size) {
        cm_status status = set_capacity(call, doubled);
        if (status != CM_ERROR_DEVICE_MEMORY && status != CM_ERROR_HOST_MEMORY)
            return status;
    }
    return set_capacity(call, size);
}

static cm_status claim_root(cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++)
        CM_TRY(require_root(call->buffers[i]));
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
        CM_TRY(allow_cut(storage, size));
    CM_TRY(paints ? cm_ranges_promise(&storage->ranges, paints) : CM_OK);
    cm_status status = size > storage->capacity ? grow(call, size) : CM_OK;
    if (status == CM_OK)
        cm_validity_resize(storage, size);
    cm_ranges_redeem(&storage->ranges, paints);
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
    return capacity > call->parts[0].storage->capacity ? set_capacity(call, capacity) : CM_OK;
}

static cm_status shrink_to_fit(cm_call *call)
{
    CM_TRY(claim_root(call));
    const cm_storage *storage = call->parts[0].storage;
    size_t size = storage->ranges.size;
    return storage->capacity > size && !wraps_memory(storage) ? set_capacity(call, size) : CM_OK;
}

static cm_status evict(cm_call *call, cm_side side)
{
    CM_TRY(claim_root(call));
    CM_TRY(cm_require_side(side));
    cm_storage *storage = call->parts[0].storage;
    if (!cm_side_block(storage, side))
        return CM_OK;
    if (cm_is_single_copy(storage) || cm_is_exposed(storage, side))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the %s side is %s", cm_side_name(side),
                       cm_is_single_copy(storage) ? "the single copy" : "exposed");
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
    cm_cache_give(replace_block(storage, side, NULL));
    return CM_OK;
}

cm_status cm_buffer_resize(cm_buffer *buffer, size_t size, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = resize(&call, size);
    return cm_call_end(&call, __func__);
}

cm_status cm_buffer_reserve(cm_buffer *buffer, size_t capacity, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = reserve(&call, capacity);
    return cm_call_end(&call, __func__);
}

cm_status cm_buffer_shrink_to_fit(cm_buffer *buffer, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, &stream);
    while (cm_call_attempt(&call))
        call.status = shrink_to_fit(&call);
    return cm_call_end(&call, __func__);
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
    first->owner = b;
    second->owner = a;
    a->storage = second;
    b->storage = first;
    cm_traffic_sized(&a->traffic, second->ranges.size);
    cm_traffic_sized(&b->traffic, first->ranges.size);
    return CM_OK;
}

cm_status cm_buffer_swap(cm_buffer *a, cm_buffer *b)
{
    cm_call call;
    cm_call_init(&call, a, NULL, NULL);
    cm_call_add_source(&call, b, NULL);
    while (cm_call_attempt(&call))
        call.status = a == b ? CM_OK : swap(&call, a, b);
    return cm_call_end(&call, __func__);
}
