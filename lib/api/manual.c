/* Manual control: plain pointers and explicit transfers. */
#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/store.h"
#include "coherence/validity.h"
#include "geometry/region.h"
#include "storage/opens.h"
#include "storage/sides.h"

#include <cmbuffer/manual.h>
#include <string.h>

static cm_status expose(const cm_part *part, cm_side side, void **out)
{
    cm_storage *storage = part->storage;
    CM_TRY(cm_require_side(side));
    CM_TRY(cm_require(out));
    CM_TRY(cm_side_ensure(storage, side));
    CM_TRY(cm_side_await(storage, side, &cm_all_bytes, true));
    storage->exposed |= side;
    *out = cm_side_address(storage, side) + part->shape.bounds.start;
    return CM_OK;
}

cm_status cm_buffer_pointer(cm_buffer *buffer, cm_side side, void **out)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, cm_all(), NULL);
    return cm_call_end(&call, status == CM_OK ? expose(call.parts, side, out) : status, __func__);
}

static cm_status mark_modified(const cm_part *part, cm_side side, const cm_queue *queue)
{
    cm_storage *storage = part->storage;
    cm_span span = part->shape.bounds;
    CM_TRY(cm_require_side(side));
    CM_TRY(cm_require_contiguous(&part->shape));
    if (part->shape.size == 0)
        return CM_OK;
    if (!cm_side_block(storage, side))
        return cm_fail(CM_ERROR_INVALID, "there is no %s side to have been modified",
                       cm_side_name(side));
    CM_TRY(cm_opens_allow_call(storage, side, &part->shape.grid, true));
    CM_TRY(cm_prepare(storage, side, span, 1));
    if (side == CM_DEVICE) {
        cm_uses *uses = &cm_side_block(storage, side)->uses;
        CM_TRY(cm_uses_order(uses, &part->shape.grid, true, queue));
        CM_TRY(cm_uses_record(uses, &part->shape.grid, queue));
    }
    cm_mark_written(storage, side, span);
    return CM_OK;
}

cm_status cm_buffer_mark_modified(cm_buffer *buffer, cm_region range, cm_side side,
                                  cm_stream stream)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, range, &stream);
    if (status == CM_OK)
        status = mark_modified(call.parts, side, &call.queue);
    return cm_call_end(&call, status, __func__);
}

/* Makes the caller's later work on the stream, and waits, follow the work on these bytes. */
static cm_status mirror_single_copy(const cm_part *part, const cm_queue *queue)
{
    cm_uses *uses = &cm_side_block(part->storage, CM_HOST)->uses;
    cm_grid bytes = cm_shape_footprint(&part->shape);
    CM_TRY(cm_opens_allow_call(part->storage, CM_EITHER_SIDE, &bytes, false));
    CM_TRY(cm_uses_order(uses, &bytes, true, queue));
    return cm_uses_record(uses, &bytes, queue);
}

static cm_status prepare_mirror(cm_part *part, cm_side side, bool forced, const cm_queue *queue)
{
    cm_storage *storage = part->storage;
    cm_grid bytes = cm_shape_footprint(&part->shape);
    CM_TRY(cm_opens_allow_call(storage, side, &bytes, forced));
    if (side == CM_HOST)
        CM_TRY(cm_opens_allow_download(storage, part->shape.bounds));
    CM_TRY(cm_indices_prepare(part, queue));
    CM_TRY(cm_prepare(storage, side, part->shape.bounds, CM_PARTS_OF_A_CALL));
    if (!cm_checking())
        return CM_OK;
    if (forced && cm_shape_is_dense(&part->shape))
        CM_TRY(cm_check_keeps_newer(storage, side, part->shape.bounds));
    return cm_check_list(part, false, queue);
}

/* A transfer to `side` from the other side of the same bytes. */
static cm_status mirror(cm_part *part, cm_side side, const cm_queue *queue)
{
    cm_storage *storage = part->storage;
    cm_span bounds = part->shape.bounds;
    CM_TRY(cm_require_writable(&part->shape));
    if (cm_is_single_copy(storage))
        return mirror_single_copy(part, queue);

    bool forced = cm_is_exposed(storage, cm_other(side)), dense = cm_shape_is_dense(&part->shape);
    CM_TRY(prepare_mirror(part, side, forced, queue));
    if (dense && !forced)
        return cm_refresh(storage, side, bounds, queue);
    if (!forced && !cm_is_stale(storage, side, bounds))
        return CM_OK;

    CM_TRY(cm_indices_refresh(part, queue));
    if (!dense && forced && !cm_is_exposed(storage, side))
        CM_TRY(cm_refresh(storage, side, bounds, queue));
    cm_end target = cm_side_end(part, side), source = cm_side_end(part, cm_other(side));
    target.operand.shape.list.counts = false; /* skipped indices count once */
    CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .only = forced ? 0 : cm_stale_on(storage, side),
                                  .queue = queue}));
    if (dense)
        cm_ranges_paint(&storage->ranges, bounds, CM_ANY_STATE, CM_BOTH);
    return CM_OK;
}

static bool are_same_bytes(const cm_part *a, const cm_part *b)
{
    const cm_index_list *x = &a->shape.list, *y = &b->shape.list;
    if (a->storage != b->storage || !cm_grid_equal(&a->shape.grid, &b->shape.grid) ||
        x->size != y->size || x->base != y->base || a->list_storage != b->list_storage)
        return false;
    if (a->list_storage)
        return a->list_span.start == b->list_span.start && x->limit == y->limit;
    return x->indices == y->indices ||
           memcmp(x->indices, y->indices, a->shape.grid.rows * x->size) == 0;
}

static cm_status transfer(cm_part *target, cm_side target_side, cm_part *source,
                          cm_side source_side, const cm_queue *queue)
{
    CM_TRY(cm_require_side(target_side));
    CM_TRY(cm_require_side(source_side));
    CM_TRY(cm_require_equal_sizes(&target->shape, &source->shape));
    if (target->shape.size == 0)
        return CM_OK;
    if (cm_checking()) {
        CM_TRY(cm_check_guard(source->storage, source_side, queue));
        CM_TRY(cm_check_guard(target->storage, target_side, queue));
    }
    if (target_side != source_side && are_same_bytes(target, source))
        return mirror(target, target_side, queue);

    cm_storage *storage = target->storage;
    cm_side other = cm_other(target_side);
    cm_landing landing = {.part = target, .side = target_side};
    landing.keeps_state = !cm_shape_is_dense(&target->shape) && cm_is_exposed(storage, target_side);
    landing.both_sides =
        landing.keeps_state && !cm_is_exposed(storage, other) &&
        cm_ranges_find(&storage->ranges, target->shape.bounds, cm_current_on(storage, other));
    cm_origin origin = {.part = source,
                        .side = source_side,
                        .as_it_stands = cm_is_exposed(source->storage, source_side)};
    return cm_store(&landing, &origin, queue);
}

cm_status cm_buffer_transfer(cm_buffer *target, cm_side target_side, cm_region target_region,
                             cm_buffer *source, cm_side source_side, cm_region source_region,
                             cm_stream stream)
{
    cm_call call;
    cm_status status =
        cm_call_begin_pair(&call, target, target_region, source, source_region, &stream);
    if (status == CM_OK)
        status = transfer(&call.parts[0], target_side, &call.parts[1], source_side, &call.queue);
    return cm_call_end(&call, status, __func__);
}

static cm_status mirror_and_wait(cm_buffer *buffer, cm_region region, cm_side side,
                                 cm_stream stream, const char *function)
{
    cm_call call;
    cm_part *part = call.parts;
    cm_status status = cm_call_begin(&call, buffer, region, &stream);
    if (status == CM_OK)
        status = transfer(part, side, part, cm_other(side), &call.queue);
    if (status == CM_OK) {
        cm_grid bytes = cm_shape_footprint(&part->shape);
        status = cm_side_await(part->storage, side, &bytes, false);
    }
    return cm_call_end(&call, status, function);
}

cm_status cm_buffer_host_to_device(cm_buffer *buffer, cm_region region, cm_stream stream)
{
    return mirror_and_wait(buffer, region, CM_DEVICE, stream, __func__);
}

cm_status cm_buffer_device_to_host(cm_buffer *buffer, cm_region region, cm_stream stream)
{
    return mirror_and_wait(buffer, region, CM_HOST, stream, __func__);
}
