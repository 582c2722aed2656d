#include "coherence/store.h"

#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/validity.h"
#include "geometry/region.h"
#include "memory/cache.h"
#include "storage/opens.h"
#include "storage/sides.h"

/* Only the device can follow a list in a buffer without blocking, so it needs all the bytes. */
static bool gathers_on_device(const cm_origin *origin)
{
    const cm_part *part = origin->part;
    return part->list_storage && !origin->as_it_stands &&
           cm_is_stale(part->storage, CM_DEVICE, part->shape.bounds) &&
           cm_is_stale(part->storage, CM_HOST, part->shape.bounds);
}

static cm_status prepare_origin(const cm_origin *origin, const cm_queue *queue)
{
    cm_part *part = origin->part;
    if (!part)
        return CM_OK;
    cm_grid bytes = cm_shape_footprint(&part->shape);
    CM_TRY(cm_opens_allow_call(part->storage, origin->as_it_stands ? origin->side : CM_EITHER_SIDE,
                               &bytes, false));
    CM_TRY(cm_indices_prepare(part, queue));
    if (part->list_storage && !cm_side_block(part->storage, CM_HOST))
        CM_TRY(cm_side_ensure(part->storage, CM_DEVICE));
    return gathers_on_device(origin)
               ? cm_prepare(part->storage, CM_DEVICE, part->shape.bounds, CM_PARTS_OF_A_CALL)
               : CM_OK;
}

static cm_status refresh_origin(const cm_origin *origin, const cm_queue *queue)
{
    const cm_part *part = origin->part;
    if (!part)
        return CM_OK;
    CM_TRY(cm_indices_refresh(part, queue));
    return gathers_on_device(origin)
               ? cm_refresh(part->storage, CM_DEVICE, part->shape.bounds, queue)
               : CM_OK;
}

static cm_status pour(cm_flow flow, const cm_origin *origin)
{
    if (origin->part && !origin->as_it_stands)
        return cm_flow_fetch(flow, origin->part, origin->side);
    cm_end side;
    if (origin->part)
        side = cm_side_end(origin->part, origin->side);
    flow.source = origin->part ? &side : origin->memory;
    flow.pattern = origin->pattern;
    return cm_flow_run(&flow);
}

cm_status cm_load(const cm_end *target, cm_part *part, const cm_queue *queue)
{
    bool to_host = cm_place_is_host(&target->operand.place);
    cm_origin origin = {.part = part, .side = to_host ? CM_HOST : CM_DEVICE};
    CM_TRY(prepare_origin(&origin, queue));
    if (cm_checking())
        CM_TRY(cm_check_list(part, false, queue));
    CM_TRY(refresh_origin(&origin, queue));
    return pour((cm_flow){target, .queue = queue, .waits = to_host}, &origin);
}

static bool may_skip(const cm_origin *origin)
{
    return origin->part && origin->part->list_storage;
}

/* Whether bytes that the store leaves alone will count as newer on its side. */
static bool needs_refresh(const cm_landing *landing, const cm_origin *origin)
{
    return !landing->keeps_state && (!cm_shape_is_dense(&landing->part->shape) || may_skip(origin));
}

static bool overwrites(const cm_part *target, const cm_storage *storage, cm_grid bytes)
{
    cm_grid written = cm_shape_footprint(&target->shape);
    return target->storage == storage && cm_grid_overlaps(&written, &bytes);
}

static cm_status prepare_landing(const cm_landing *landing, const cm_origin *origin,
                                 const cm_queue *queue)
{
    cm_part *part = landing->part;
    cm_storage *storage = part->storage;
    cm_grid bytes = cm_shape_footprint(&part->shape);
    CM_TRY(cm_require_writable(&part->shape));
    const cm_part *parts[] = {part, origin->part};
    for (size_t i = 0; i < 2; i++)
        if (parts[i] && parts[i]->list_storage &&
            overwrites(part, parts[i]->list_storage, cm_grid_of(parts[i]->list_span)))
            return cm_fail(CM_ERROR_INVALID, "the index list lies within the target region");

    CM_TRY(cm_opens_allow_call(storage, landing->side, &bytes, true));
    if (landing->both_sides)
        CM_TRY(cm_opens_allow_call(storage, cm_other(landing->side), &bytes, true));
    if (landing->side == CM_HOST && needs_refresh(landing, origin))
        CM_TRY(cm_opens_allow_download(storage, part->shape.bounds));
    CM_TRY(prepare_origin(origin, queue));
    CM_TRY(cm_indices_prepare(part, queue));
    return cm_prepare(storage, landing->side, part->shape.bounds,
                      part->list_storage || may_skip(origin) ? CM_PARTS_OF_A_CALL : 1);
}

static cm_status land_on(cm_side side, const cm_landing *landing, const cm_origin *origin,
                         const cm_queue *queue)
{
    cm_end target = cm_side_end(landing->part, side);
    bool to_host = cm_place_is_host(&target.operand.place), waits = false;
    if (origin->pattern)
        waits = side == CM_HOST || (to_host && landing->part->storage->exposed);
    else if (origin->borrowed) /* staging is done with pageable memory sooner */
        waits = to_host || !cm_is_pageable(&origin->memory->operand);
    return pour((cm_flow){&target, .queue = queue, .waits = waits}, origin);
}

static cm_status land(const cm_landing *landing, const cm_origin *origin, const cm_queue *queue)
{
    cm_part *part = landing->part;
    if (needs_refresh(landing, origin))
        CM_TRY(cm_refresh(part->storage, landing->side, part->shape.bounds, queue));
    CM_TRY(land_on(landing->side, landing, origin, queue));
    if (landing->both_sides) {
        part->shape.list.counts = false; /* skipped indices count once */
        if (origin->part)
            origin->part->shape.list.counts = false;
        CM_TRY(land_on(cm_other(landing->side), landing, origin, queue));
    }

    if (landing->keeps_state) {
        /* That is how unwritten bytes count already, but only until the other side is exposed. */
        if (!cm_is_exposed(part->storage, cm_other(landing->side)))
            cm_ranges_paint(&part->storage->ranges, part->shape.bounds, CM_NOWHERE,
                            cm_only_on(landing->side));
    } else if (!landing->both_sides) {
        cm_mark_written(part->storage, landing->side, part->shape.bounds);
    } else if (cm_shape_is_dense(&part->shape)) { /* sparse bytes leave each side as it was */
        cm_ranges_paint(&part->storage->ranges, part->shape.bounds, CM_ANY_STATE, CM_BOTH);
    }
    return CM_OK;
}

static cm_status land_through(cm_block *temporary, const cm_landing *landing,
                              const cm_origin *origin, const cm_queue *queue)
{
    cm_end middle = cm_block_end(temporary, landing->part->shape.size);
    cm_flow flow = {&middle, .queue = queue};
    if (may_skip(origin)) { /* skipped records must keep their bytes */
        cm_part target = *landing->part;
        target.shape.list.counts = false;
        CM_TRY(
            pour(flow, &(cm_origin){.part = &target,
                                    .side = landing->side,
                                    .as_it_stands = landing->keeps_state && !landing->both_sides}));
    }
    CM_TRY(pour(flow, origin));
    return land(landing, &(cm_origin){.memory = &middle}, queue);
}

cm_status cm_store(const cm_landing *landing, const cm_origin *origin, const cm_queue *queue)
{
    const cm_part *part = landing->part, *source = origin->part;
    CM_TRY(prepare_landing(landing, origin, queue));
    if (cm_checking()) {
        CM_TRY(cm_check_list(part, true, queue));
        CM_TRY(source ? cm_check_list(source, false, queue) : CM_OK);
    }
    cm_block *temporary = NULL;
    if (source && overwrites(part, source->storage, cm_shape_footprint(&source->shape)))
        CM_TRY(cm_side_take(part->storage, landing->side, part->shape.size, &temporary));

    cm_status status = cm_indices_refresh(part, queue);
    if (status == CM_OK)
        status = refresh_origin(origin, queue);
    if (status == CM_OK)
        status = temporary ? land_through(temporary, landing, origin, queue)
                           : land(landing, origin, queue);
    cm_cache_give(temporary);
    return status;
}
