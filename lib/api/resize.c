/* Changing a buffer's memory while keeping its contents: resize, evict and swap. */
#include "coherence/call.h"
#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/validity.h"
#include "geometry/region.h"
#include "memory/cache.h"
#include "storage/opens.h"
#include "storage/sides.h"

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
                                                  : block->size > cm_cache_round(needed));
}

static cm_status carry(cm_storage *storage, cm_side side, cm_block *block, const cm_queue *queue)
{
    cm_part part = {.storage = storage, .shape = cm_shape_of(cm_whole(storage))};
    if (part.shape.size == 0)
        return CM_OK;
    cm_end target = cm_block_end(block, part.shape.size), source = cm_side_end(&part, side);
    cm_states states = cm_is_exposed(storage, side) ? CM_ANY_STATE : cm_current_on(storage, side);
    return cm_flow_run(
        &(cm_flow){&target, &source, .only = states, .queue = side == CM_DEVICE ? queue : NULL});
}

static cm_status take_blocks(cm_storage *storage, size_t capacity, cm_block **blocks)
{
    for (uint32_t i = 0; i < storage->open_count; i++)
        if (must_move(storage, cm_is_single_copy(storage) ? CM_HOST : storage->opens[i].side,
                      capacity))
            return cm_open_refuse(&storage->opens[i]);
    for (cm_side side = CM_DEVICE; side >= CM_HOST; side--)
        if (must_move(storage, side, capacity))
            CM_TRY(cm_side_take(storage, side, capacity, &blocks[side]));
    return CM_OK;
}

static cm_status set_capacity(cm_storage *storage, size_t capacity, const cm_queue *queue)
{
    if (wraps_memory(storage))
        return cm_fail(CM_ERROR_UNSUPPORTED, "wrapped memory of %zu bytes cannot grow",
                       storage->capacity);
    cm_block *blocks[CM_DEVICE + 1] = {0};
    cm_status status = take_blocks(storage, capacity, blocks);
    bool exposed_moves = (blocks[CM_HOST] && cm_is_exposed(storage, CM_HOST)) ||
                         (blocks[CM_DEVICE] && cm_is_exposed(storage, CM_DEVICE));
    if (status == CM_OK && exposed_moves)
        status = cm_await_exposed(storage);
    for (cm_side side = CM_DEVICE; side >= CM_HOST && status == CM_OK; side--)
        if (blocks[side]) {
            if (cm_checking())
                cm_check_poison_block(blocks[side], storage->ranges.size);
            status = carry(storage, side, blocks[side], queue);
        }

    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_block *spare = blocks[side];
        if (spare && status == CM_OK) {
            spare = cm_side_block(storage, side);
            *cm_slot(storage, side) = blocks[side];
        }
        cm_cache_give(spare);
    }
    if (status == CM_OK)
        storage->capacity = capacity;
    return status;
}

static cm_status allow_cut(const cm_storage *storage, size_t size)
{
    const cm_link *views = &storage->owner->views;
    for (cm_link *link = cm_list_first(views); link; link = cm_list_next(views, link)) {
        size_t end = CM_OWNER(link, cm_buffer, views)->window.end;
        if (end > size)
            return cm_fail(CM_ERROR_BUSY, "a view that ends at %zu would not fit in %zu bytes", end,
                           size);
    }
    for (uint32_t i = 0; i < storage->open_count; i++)
        if (cm_grid_bounds(&storage->opens[i].bytes).end > size)
            return cm_open_refuse(&storage->opens[i]);
    return CM_OK;
}

/* Doubling keeps growth linear in total, but must not fail where the size itself fits. */
static cm_status grow(cm_storage *storage, size_t size, const cm_queue *queue)
{
    size_t doubled = cm_min(2 * storage->capacity, CM_MAX_SIZE);
    if (doubled > size) {
        cm_status status = set_capacity(storage, doubled, queue);
        if (status != CM_ERROR_DEVICE_MEMORY && status != CM_ERROR_HOST_MEMORY)
            return status;
    }
    return set_capacity(storage, size, queue);
}

static void rearm(cm_storage *storage, size_t old_size)
{
    cm_span added = {cm_min(old_size, storage->ranges.size), storage->ranges.size};
    for (cm_side side = CM_HOST; side <= CM_DEVICE && cm_checking(); side++)
        cm_check_arm(storage, side, added);
}

static cm_status resize(cm_storage *storage, size_t size, const cm_queue *queue)
{
    size_t old_size = storage->ranges.size;
    CM_TRY(cm_require_size(size));
    if (size < old_size)
        CM_TRY(allow_cut(storage, size));
    else if (size > old_size)
        CM_TRY(cm_ranges_reserve(&storage->ranges, (cm_span){old_size, size}, 1));
    if (size > storage->capacity)
        CM_TRY(grow(storage, size, queue));
    cm_ranges_resize(&storage->ranges, size);
    cm_traffic_sized(&storage->owner->traffic, size);
    rearm(storage, old_size);
    return CM_OK;
}

static cm_status reserve(cm_storage *storage, size_t capacity, const cm_queue *queue)
{
    CM_TRY(cm_require_size(capacity));
    if (capacity > storage->capacity) {
        CM_TRY(set_capacity(storage, capacity, queue));
        rearm(storage, storage->ranges.size);
    }
    return CM_OK;
}

static cm_status shrink_to_fit(cm_storage *storage, const cm_queue *queue)
{
    if (storage->capacity > storage->ranges.size && !wraps_memory(storage)) {
        CM_TRY(set_capacity(storage, storage->ranges.size, queue));
        rearm(storage, storage->ranges.size);
    }
    return CM_OK;
}

static cm_status evict(cm_storage *storage, cm_side side, const cm_queue *queue)
{
    cm_side other = cm_other(side);
    CM_TRY(cm_require_side(side));
    if (!cm_side_block(storage, side))
        return CM_OK;
    if (cm_is_single_copy(storage) || cm_is_exposed(storage, side))
        return cm_fail(CM_ERROR_UNSUPPORTED, "the %s side is %s", cm_side_name(side),
                       cm_is_single_copy(storage) ? "the single copy" : "exposed");
    for (uint32_t i = 0; i < storage->open_count; i++)
        if (storage->opens[i].side == side)
            return cm_open_refuse(&storage->opens[i]);

    cm_span all = cm_whole(storage);
    if (cm_is_stale(storage, other, all)) {
        if (other == CM_HOST)
            CM_TRY(cm_opens_allow_download(storage, all));
        CM_TRY(cm_side_ensure(storage, other));
        CM_TRY(cm_refresh(storage, other, all, queue));
    }
    cm_ranges_paint(&storage->ranges, all, CM_BOTH, cm_only_on(other));
    cm_cache_give(cm_side_block(storage, side));
    *cm_slot(storage, side) = NULL;
    return CM_OK;
}

static cm_status begin_on_root(cm_call *call, cm_buffer *buffer, cm_stream stream)
{
    CM_TRY(cm_call_begin(call, buffer, cm_all(), &stream));
    return require_root(buffer);
}

cm_status cm_buffer_resize(cm_buffer *buffer, size_t size, cm_stream stream)
{
    cm_call call;
    cm_status status = begin_on_root(&call, buffer, stream);
    if (status == CM_OK)
        status = resize(buffer->storage, size, &call.queue);
    return cm_call_end(&call, status, __func__);
}

cm_status cm_buffer_reserve(cm_buffer *buffer, size_t capacity, cm_stream stream)
{
    cm_call call;
    cm_status status = begin_on_root(&call, buffer, stream);
    if (status == CM_OK)
        status = reserve(buffer->storage, capacity, &call.queue);
    return cm_call_end(&call, status, __func__);
}

cm_status cm_buffer_shrink_to_fit(cm_buffer *buffer, cm_stream stream)
{
    cm_call call;
    cm_status status = begin_on_root(&call, buffer, stream);
    if (status == CM_OK)
        status = shrink_to_fit(buffer->storage, &call.queue);
    return cm_call_end(&call, status, __func__);
}

cm_status cm_buffer_evict(cm_buffer *buffer, cm_side side, cm_stream stream)
{
    cm_call call;
    cm_status status = begin_on_root(&call, buffer, stream);
    if (status == CM_OK)
        status = evict(buffer->storage, side, &call.queue);
    return cm_call_end(&call, status, __func__);
}

static cm_status swap(cm_buffer *a, cm_buffer *b)
{
    CM_TRY(require_root(a));
    CM_TRY(require_root(b));
    cm_storage *first = a->storage, *second = b->storage;
    if (first->ranges.size != second->ranges.size &&
        (cm_list_first(&a->views) || cm_list_first(&b->views)))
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
    cm_status status = cm_call_begin_pair(&call, a, cm_all(), b, cm_all(), NULL);
    return cm_call_end(&call, status == CM_OK && a != b ? swap(a, b) : status, __func__);
}
