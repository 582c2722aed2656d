/* Manual control: plain pointers and explicit transfers. */
#include "coherence/cancel.h"
#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/store.h"
#include "coherence/zeros.h"
#include "geometry/region.h"
#include "storage/sharing.h"

#include <cmbuffer/manual.h>
#include <string.h>

/* The caller counts on the bytes that were current on the device. Those that the host is writing
 * stay newer there, so during such an access nothing counts as synced. */
static cm_status undo_spills(cm_call *call)
{
    cm_storage *storage = call->parts[0].storage;
    cm_part whole = {.storage = storage, .shape = cm_shape_of(cm_whole(storage))};
    cm_waiter *waiter = &call->claims.waiter;
    CM_TRY(cm_side_ensure(storage, CM_DEVICE, NULL));
    if (cm_opens_allow_call(storage, CM_DEVICE, &whole.shape.grid, false) == CM_OK) {
        CM_TRY(cm_validity_refresh(storage, CM_DEVICE, whole.shape.bounds, NULL, waiter));
    } else if (storage->host_block) {
        cm_endpoint target = cm_side_endpoint(&whole, CM_DEVICE),
                    source = cm_side_endpoint(&whole, CM_HOST);
        CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .only = CM_HOST_ONLY, .waiter = waiter}));
    }
    storage->has_spilled = false;
    return CM_OK;
}

static cm_status expose(cm_call *call, cm_side side, void **out)
{
    cm_storage *storage = call->parts[0].storage;
    CM_TRY(cm_require_side(side));
    CM_TRY(cm_require(out));
    CM_TRY(cm_call_claim_storages(call));
    CM_TRY(storage->has_spilled ? undo_spills(call) : CM_OK);
    CM_TRY(cm_side_ensure(storage, side, NULL));
    CM_TRY(cm_waiter_await(&call->claims.waiter, storage, &cm_side_block(storage, side)->uses,
                           &cm_all_bytes, true));
    if (!cm_is_exposed(storage, side)) {
        CM_TRY(cm_sharing_prepare(storage));
        CM_TRY(cm_zeros_write(storage, side, cm_whole(storage), 0, NULL));
        cm_cancel_forbid(storage);
        storage->exposed |= side;
        cm_sharing_update(storage);
    }
    *out = cm_side_address(storage, side) + call->parts[0].shape.bounds.start;
    return CM_OK;
}

cm_status cm_buffer_pointer(cm_buffer *buffer, cm_side side, void **out)
{
    cm_call call;
    cm_call_init(&call, buffer, NULL, NULL);
    while (cm_call_attempt(&call))
        call.status = expose(&call, side, out);
    return cm_call_end(&call, __func__);
}

static cm_status mark_modified(cm_call *call, cm_side side)
{
    const cm_part *part = call->parts;
    cm_claims *set = &call->claims;
    CM_TRY(cm_require_side(side));
    CM_TRY(cm_require_contiguous(&part->shape));
    if (part->shape.size == 0)
        return CM_OK;
    if (side == CM_DEVICE ? !cm_lives_on_device(part->storage)
                          : !cm_side_block(part->storage, side))
        return cm_fail(CM_ERROR_INVALID, "there is no %s side to have been modified",
                       cm_side_name(side));
    CM_TRY(cm_call_claim(call, part,
                         (cm_claim){.side = side,
                                    .outcome = CM_BECOMES_NEWER,
                                    .writes = true,
                                    .only_declares = cm_is_exposed(part->storage, side),
                                    .keeps_unwritten = true,
                                    .fetches = side == CM_DEVICE && part->storage->has_spilled}));
    CM_TRY(cm_claims_reserve(set));
    CM_TRY(cm_claims_fetch(set));
    if (side == CM_DEVICE) {
        CM_TRY(cm_claims_order(set));
        CM_TRY(cm_claims_record(set));
    }
    cm_claims_paint(set);
    return CM_OK;
}

cm_status cm_buffer_mark_modified(cm_buffer *buffer, cm_region range, cm_side side,
                                  cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, &range, &stream);
    while (cm_call_attempt(&call))
        call.status = mark_modified(&call, side);
    return cm_call_end(&call, __func__);
}

/* Makes the caller's later work on the stream, and waits, follow the work on these bytes. To open
 * accesses it is a read, and to queued work a write. */
static cm_status mirror_single_copy(cm_call *call)
{
    CM_TRY(cm_call_claim(call, call->parts, (cm_claim){.side = CM_EITHER_SIDE, .mirrors = true}));
    CM_TRY(cm_claims_reserve(&call->claims));
    cm_uses *uses = &call->parts[0].storage->host_block->uses;
    const cm_grid *bytes = &call->items[0].bytes;
    CM_TRY(cm_uses_order(uses, bytes, true, &call->queue));
    return cm_uses_record(uses, bytes, &call->queue);
}

/* A transfer to `side` from the other side of the same bytes. */
static cm_status mirror(cm_call *call, cm_side side)
{
    const cm_part *part = call->parts;
    cm_storage *storage = part->storage;
    CM_TRY(cm_require_writable(&part->shape));
    if (cm_is_single_copy(storage))
        return mirror_single_copy(call);

    bool forced = cm_is_exposed(storage, cm_other(side)), dense = cm_shape_is_dense(&part->shape);
    cm_claim how = {.side = side,
                    .outcome = forced && dense ? CM_BECOMES_SYNCED : CM_STAYS,
                    .writes = forced,
                    .fetches = forced ? !dense && !cm_is_exposed(storage, side) : dense,
                    .keeps_unwritten = true,
                    .only_declares = !cm_is_exposed(storage, side),
                    .mirrors = true};
    CM_TRY(cm_call_claim(call, part, how));
    CM_TRY(cm_call_claim_list(call, part));
    CM_TRY(cm_call_reserve(call));
    if (cm_checking()) {
        CM_TRY(forced && dense ? cm_check_keeps_newer(storage, side, part->shape.bounds) : CM_OK);
        CM_TRY(cm_check_list(part, false, &call->queue));
    }
    if (!forced && !cm_is_stale(storage, side, part->shape.bounds))
        return CM_OK;
    CM_TRY(cm_call_fetch(call));
    if (!forced && dense)
        return CM_OK;

    cm_endpoint target = cm_side_endpoint(part, side),
                source = cm_side_endpoint(part, cm_other(side));
    CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .only = forced ? 0 : cm_stale_on(storage, side),
                                  .queue = &call->queue, .waiter = &call->claims.waiter}));
    cm_claims_paint(&call->claims);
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

/* The caller answers for the record of sparse bytes on an exposed side. Unwritten ones count as its
 * own already, but only until the other side is exposed too. */
static cm_status claim_exposed_target(cm_call *call, cm_side side, const cm_origin *origin)
{
    const cm_part *target = call->parts;
    cm_storage *storage = target->storage;
    cm_side other = cm_other(side);
    if (cm_is_exposed(storage, other))
        return cm_store_claim(call, side, CM_STAYS, origin);
    CM_TRY(cm_store_claim(call, side, CM_BECOMES_WRITTEN, origin));
    bool will_be_current =
        other == CM_DEVICE && origin->part->storage == storage && cm_origin_is_uploaded(origin);
    return will_be_current || cm_ranges_find(&storage->ranges, target->shape.bounds,
                                             cm_current_on(storage, other))
               ? cm_store_claim(call, other, CM_STAYS, origin)
               : CM_OK;
}

static cm_status transfer(cm_call *call, cm_side target_side, cm_side source_side)
{
    const cm_part *target = &call->parts[0], *source = &call->parts[call->part_count - 1];
    CM_TRY(cm_require_side(target_side));
    CM_TRY(cm_require_side(source_side));
    CM_TRY(cm_require_equal_sizes(&target->shape, &source->shape));
    if (target->shape.size == 0)
        return CM_OK;
    if (target_side != source_side && are_same_bytes(target, source))
        return mirror(call, target_side);

    cm_origin origin = {.part = source,
                        .side = source_side,
                        .as_it_stands = cm_is_exposed(source->storage, source_side)};
    CM_TRY(!cm_shape_is_dense(&target->shape) && cm_is_exposed(target->storage, target_side)
               ? claim_exposed_target(call, target_side, &origin)
               : cm_store_claim(call, target_side, CM_BECOMES_NEWER, &origin));
    return cm_store(call, &origin);
}

/* Any other failure is for the transfer itself to report. */
static bool has_overrun(cm_call *call, cm_buffer *buffer, cm_side side, cm_stream stream)
{
    if (!cm_checking() || cm_require_side(side) != CM_OK || cm_require_buffer(buffer) != CM_OK)
        return false;
    cm_call check;
    cm_call_init(&check, buffer, NULL, &stream);
    while (cm_call_attempt(&check))
        if ((check.status = cm_call_claim_storages(&check)) == CM_OK)
            check.status = cm_check_guard(check.parts[0].storage, side, &check.queue);
    call->status = check.status;
    return check.status == CM_ERROR_CHECK;
}

cm_status cm_buffer_transfer(cm_buffer *target, cm_side target_side, cm_region target_region,
                             cm_buffer *source, cm_side source_side, cm_region source_region,
                             cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, target, &target_region, &stream);
    cm_call_add_source(&call, source, &source_region);
    if (!has_overrun(&call, source, source_side, stream) &&
        !has_overrun(&call, target, target_side, stream))
        while (cm_call_attempt(&call))
            call.status = transfer(&call, target_side, source_side);
    return cm_call_end(&call, __func__);
}

static cm_status mirror_and_wait(cm_buffer *buffer, const cm_region *region, cm_side side,
                                 cm_stream stream, const char *function)
{
    cm_call call;
    cm_call_init(&call, buffer, region, &stream);
    if (has_overrun(&call, buffer, cm_other(side), stream) ||
        has_overrun(&call, buffer, side, stream))
        return cm_call_end(&call, function);
    while (cm_call_attempt(&call)) {
        call.status = transfer(&call, side, cm_other(side));
        if (call.status == CM_OK && call.claims.count > 0)
            call.status = cm_waiter_await_at_end(&call.claims.waiter, call.parts[0].storage, side,
                                                 &call.items[0].bytes, false);
    }
    return cm_call_end_after_wait(&call, function);
}

cm_status cm_buffer_host_to_device(cm_buffer *buffer, cm_region region, cm_stream stream)
{
    return mirror_and_wait(buffer, &region, CM_DEVICE, stream, __func__);
}

cm_status cm_buffer_device_to_host(cm_buffer *buffer, cm_region region, cm_stream stream)
{
    return mirror_and_wait(buffer, &region, CM_HOST, stream, __func__);
}
