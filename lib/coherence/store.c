#include "coherence/store.h"

#include "coherence/aliasing.h"
#include "coherence/check.h"
#include "coherence/zeros.h"
#include "geometry/region.h"
#include "geometry/repeats.h"
#include "memory/cache.h"

#include <stdlib.h>

static bool may_skip(const cm_origin *origin)
{
    return origin->part && origin->part->list_storage;
}

/* Only the device can follow a list in a buffer without blocking. So it needs all the bytes, unless
 * one side has them all. */
bool cm_origin_is_uploaded(const cm_origin *origin)
{
    return may_skip(origin) && !origin->as_it_stands &&
           (cm_is_stale(origin->part->storage, CM_HOST, origin->part->shape.bounds) ||
            cm_lacks_zeros(origin->part->storage, origin->part->shape.bounds));
}

static cm_status claim_origin(cm_call *call, const cm_origin *origin)
{
    const cm_part *part = origin->part;
    if (!part)
        return CM_OK;
    cm_storage *storage = part->storage;
    cm_claim how = {.side = origin->as_it_stands ? origin->side : CM_EITHER_SIDE, .reads = true};
    if (part->list_storage && !origin->as_it_stands &&
        (cm_side_block(storage, CM_DEVICE) || !cm_side_block(storage, CM_HOST))) {
        how.side = CM_DEVICE;
        how.fetches = cm_origin_is_uploaded(origin);
    }
    CM_TRY(cm_call_claim(call, part, how));
    return cm_call_claim_list(call, part);
}

static cm_status flow_from(const cm_origin *origin, cm_flow flow)
{
    if (origin->part && !origin->as_it_stands)
        return cm_flow_fetch(flow, origin->part, origin->side);
    cm_endpoint side;
    if (origin->part)
        side = cm_side_endpoint(origin->part, origin->side);
    flow.source = origin->part ? &side : origin->memory;
    flow.pattern = origin->pattern;
    return cm_flow_run(&flow);
}

static cm_flow flow_into(const cm_endpoint *target, cm_call *call)
{
    return (cm_flow){target, .queue = call->claims.queue, .waiter = &call->claims.waiter};
}

static cm_origin origin_of_load(const cm_call *call, const cm_endpoint *target)
{
    return (cm_origin){.part = call->parts,
                       .side = cm_place_is_host(&target->operand.place) ? CM_HOST : CM_DEVICE};
}

cm_status cm_load_claim(cm_call *call, const cm_endpoint *target)
{
    cm_origin origin = origin_of_load(call, target);
    CM_TRY(claim_origin(call, &origin));
    CM_TRY(cm_call_reserve(call));
    if (!cm_checking())
        return CM_OK;
    CM_TRY(origin.side == CM_HOST ? cm_check_download(call->items, call->claims.queue) : CM_OK);
    return cm_check_list(origin.part, false, call->claims.queue);
}

static cm_span addresses_of(const cm_endpoint *memory)
{
    return cm_place_addresses(&memory->operand.place, memory->operand.shape.bounds);
}

static cm_status load_through(cm_block *temporary, const cm_origin *origin, cm_flow last)
{
    cm_endpoint middle = cm_block_endpoint(temporary, last.target->operand.shape.size);
    cm_flow first = last;
    first.target = &middle;
    first.waits = false;
    if (may_skip(origin)) /* skipped records must keep their bytes */
        CM_TRY(flow_from(&(cm_origin){.memory = last.target}, first));
    CM_TRY(flow_from(origin, first));
    return flow_from(&(cm_origin){.memory = &middle}, last);
}

cm_status cm_load(cm_call *call, const cm_endpoint *target)
{
    cm_part *part = call->parts;
    const cm_place *place = &target->operand.place;
    cm_origin origin = origin_of_load(call, target);
    cm_flow flow = flow_into(target, call);
    flow.waits = origin.side == CM_HOST;
    if (cm_span_overlaps(cm_host_list_addresses(&part->shape), addresses_of(target)))
        CM_TRY(cm_host_list_copy(&part->shape, &call->list_copies[0]));
    cm_block *temporary = NULL;
    if (cm_part_aliases(part, addresses_of(target)))
        CM_TRY(cm_cache_take(flow.waits ? CM_BLOCK_PINNED : CM_BLOCK_DEVICE,
                             flow.waits ? part->storage->device : place->device, part->shape.size,
                             flow.waits ? NULL : flow.queue, &temporary));

    cm_status status = cm_call_fetch(call);
    if (status == CM_OK)
        status = temporary ? load_through(temporary, &origin, flow) : flow_from(&origin, flow);
    cm_cache_give(temporary);
    return status;
}

static bool overwrites(const cm_part *target, const cm_storage *storage, cm_grid bytes)
{
    cm_grid written = cm_shape_footprint(&target->shape);
    return target->storage == storage && cm_grid_overlaps(&written, &bytes);
}

static bool overwrites_list(const cm_part *target, const cm_part *listed)
{
    return listed && overwrites(target, listed->list_storage, cm_grid_of(listed->list_span));
}

cm_status cm_store_claim(cm_call *call, cm_side side, cm_outcome outcome, const cm_origin *origin)
{
    const cm_part *part = &call->parts[0];
    CM_TRY(cm_require_writable(&part->shape));
    if ((part->list_storage && overwrites_list(part, part)) ||
        (may_skip(origin) && overwrites_list(part, origin->part)))
        return cm_fail(CM_ERROR_INVALID, "the index list lies within the target region");
    bool leaves_gaps = !cm_shape_is_dense(&part->shape) || may_skip(origin);
    return cm_call_claim(call, part,
                         (cm_claim){.side = side,
                                    .outcome = outcome,
                                    .writes = true,
                                    .fetches = leaves_gaps && outcome == CM_BECOMES_NEWER});
}

/* The caller's host memory is finished with when the call returns, and so is an exposed shadow
 * that a fill reaches. Staging is done with pageable memory sooner than the device is. */
static bool must_wait(const cm_claim *claim, const cm_endpoint *target, const cm_origin *origin)
{
    bool to_host = cm_place_is_host(&target->operand.place);
    if (origin->pattern)
        return claim->side == CM_HOST || (to_host && claim->storage->exposed);
    const cm_endpoint *memory = origin->memory;
    return memory && !memory->block && cm_place_is_host(&memory->operand.place) &&
           (to_host || !cm_is_pageable(&memory->operand));
}

/* `temporary`, if not NULL, holds the origin's bytes. */
static cm_status write_sides(cm_call *call, size_t sides, const cm_origin *origin,
                             const cm_endpoint *temporary)
{
    for (size_t i = 0; i < sides; i++) {
        const cm_claim *claim = &call->items[i];
        cm_endpoint target = cm_side_endpoint(&call->parts[0], claim->side);
        cm_flow flow = flow_into(&target, call);
        flow.waits = must_wait(claim, &target, origin);
        flow.repeats = i > 0;
        CM_TRY(flow_from(temporary ? &(cm_origin){.memory = temporary} : origin, flow));
    }
    return CM_OK;
}

/* The caller's memory is read before any fetch could change it. Another buffer, or a side as it
 * stands, is read after its own fetch, but before the target's. */
static cm_status write_through(cm_block *temporary, cm_call *call, size_t sides,
                               const cm_origin *origin)
{
    const cm_claim *first = &call->items[0];
    cm_endpoint middle = cm_block_endpoint(temporary, call->parts[0].shape.size);
    cm_flow flow = flow_into(&middle, call);
    flow.waits = must_wait(first, &middle, origin);
    if (origin->part)
        CM_TRY(origin->part->storage == first->storage && !origin->as_it_stands
                   ? cm_call_fetch(call)
                   : cm_call_fetch_reads(call));
    if (may_skip(origin)) { /* skipped records must keep their bytes */
        cm_origin old = {.part = &call->parts[0],
                         .side = first->side,
                         .as_it_stands = !first->fetches && sides == 1};
        cm_flow preload = flow;
        preload.repeats = true;
        CM_TRY(flow_from(&old, preload));
    }
    CM_TRY(flow_from(origin, flow));
    CM_TRY(origin->part ? cm_claims_fetch(&call->claims) : cm_call_fetch(call));
    return write_sides(call, sides, origin, &middle);
}

static bool fetches_over(const cm_claim *claim, const cm_origin *origin)
{
    return origin->as_it_stands && claim->fetches && claim->side == origin->side &&
           cm_span_overlaps(claim->bounds, origin->part->shape.bounds) &&
           cm_is_stale(claim->storage, claim->side, claim->bounds);
}

/* The upload of an index buffer writes too. */
static bool overwrites_memory(const cm_call *call, const cm_endpoint *memory)
{
    for (const cm_claim *claim = call->items; claim < call->items + call->claims.count; claim++)
        if ((claim->writes || claim->needs & CM_NEEDS_FETCH) &&
            cm_span_overlaps(addresses_of(memory), cm_claim_addresses(claim)))
            return true;
    return false;
}

/* Two buffers may wrap the same memory. */
static bool overwrites_origin(const cm_call *call, size_t sides, const cm_origin *origin)
{
    const cm_part *source = origin->part;
    if (!source)
        return origin->memory && overwrites_memory(call, origin->memory);
    if (source->storage == call->parts[0].storage)
        return overwrites(call->parts, source->storage, cm_shape_footprint(&source->shape)) ||
               fetches_over(call->items, origin);
    for (size_t i = 0; i < sides; i++) {
        cm_span written = cm_claim_addresses(&call->items[i]);
        if (cm_part_aliases(source, written) ||
            (origin->as_it_stands &&
             cm_storage_aliases(source->storage, origin->side, source->shape.bounds, written)))
            return true;
    }
    return false;
}

static cm_status skip_repeats(cm_call *call, const cm_part *source)
{
    void *copy;
    cm_status status =
        cm_skip_repeats(&call->parts[0].shape, source ? &source->shape : NULL, &copy);
    if (copy) {
        free(call->list_copies[0]);
        call->list_copies[0] = copy;
    }
    return status;
}

cm_status cm_store(cm_call *call, const cm_origin *origin)
{
    const cm_part *part = &call->parts[0], *source = origin->part;
    size_t sides = call->claims.count;
    CM_TRY(claim_origin(call, origin));
    CM_TRY(cm_call_claim_list(call, part));
    CM_TRY(cm_call_reserve(call));
    if (cm_checking()) {
        CM_TRY(cm_check_list(part, !origin->pattern, &call->queue));
        CM_TRY(source ? cm_check_list(source, false, &call->queue) : CM_OK);
    }
    CM_TRY(origin->pattern ? CM_OK : skip_repeats(call, source));

    cm_block *temporary = NULL;
    if (overwrites_origin(call, sides, origin))
        CM_TRY(cm_side_take(part->storage, call->items[0].side, part->shape.size, &call->queue,
                            &temporary));

    cm_status status =
        temporary ? write_through(temporary, call, sides, origin) : cm_call_fetch(call);
    if (status == CM_OK && !temporary)
        status = write_sides(call, sides, origin, NULL);
    if (status == CM_OK)
        cm_claims_paint(&call->claims);
    cm_cache_give(temporary);
    return status;
}
