#include "transfer/kernel.h"

#include "base/error.h"
#include "memory/scratch.h"
#include "queue/event.h"
#include "transfer/devices.h"
#include "transfer/lists.h"

#include <string.h>

enum {
    FIRST_ROWS = 16384,
    MOST_ROWS = 262144
};

static cm_status launch(const cm_route *route, cm_span window)
{
    cm_queue queue;
    CM_TRY(cm_detour_begin(route->queue, cm_route_device(route), &queue));
    cm_status status =
        route->source
            ? cm_launched(cm_backend->gather(&queue, route->target, route->source, window))
            : cm_launched(cm_backend->fill(&queue, route->target, route->pattern, window));
    return cm_detour_end(route->queue, &queue, status);
}

static cm_status queue_rows(const cm_route *route, cm_span window, void *unused)
{
    (void)unused;
    const cm_operand *target = route->target, *source = route->source;
    cm_shape positions = cm_shape_of((cm_span){0, window.end});
    for (cm_piece row;
         cm_next_piece(&target->shape, source ? &source->shape : &positions, &window, &row);) {
        cm_operand dense = {target->place, cm_shape_of((cm_span){0, row.source + row.size})};
        dense.shape.grid.offset = row.target - row.source;
        CM_TRY(source
                   ? cm_launched(cm_backend->copy(route->queue, target->place.address + row.target,
                                                  source->place.address + row.source, row.size))
                   : launch(&(cm_route){&dense, NULL, route->pattern, route->queue},
                            (cm_span){row.source, row.source + row.size}));
    }
    return CM_OK;
}

cm_status cm_move_row_by_row(const cm_route *route, cm_span window)
{
    cm_status status = cm_with_host_lists(route, window, queue_rows, NULL);
    if (cm_is_pageable(route->target) || cm_is_pageable(route->source))
        status = cm_first_failure(status, cm_queue_synchronize(route->queue));
    return status;
}

static bool has_host_list(const cm_operand *operand)
{
    return operand->shape.list.size && !cm_shape_has_device_list(&operand->shape);
}

/* Host lists are copied, since the caller may free them as soon as the call returns. */
static cm_status launch_with_copied_lists(const cm_route *route, cm_span window)
{
    cm_relisted own;
    cm_relist(&own, route);
    size_t sizes[2] = {0, 0};
    for (int i = 0; i < own.count; i++)
        if (has_host_list(&own.operands[i]))
            sizes[i] = cm_narrow_list(&own.operands[i].shape, window);

    size_t starts[2] = {0, cm_round_up(sizes[0], sizeof(int64_t))};
    cm_block *scratch = cm_scratch_take(route->queue, starts[1] + sizes[1]);
    if (!scratch)
        return cm_move_row_by_row(route, window);
    for (int i = 0; i < 2; i++) {
        cm_index_list *list = &own.operands[i].shape.list;
        if (sizes[i] > 0) {
            memcpy(scratch->place.address + starts[i], list->indices, sizes[i]);
            list->indices = scratch->place.mapped + starts[i];
        }
    }
    return cm_scratch_give_after(scratch, route->queue, launch(&own.route, window));
}

/* A long list goes in growing parts, so that each is copied while the one before runs. */
cm_status cm_move_by_kernel(const cm_route *route, cm_span window)
{
    const cm_operand *listed =
        route->source && has_host_list(route->source) ? route->source : route->target;
    if (!has_host_list(listed))
        return launch(route, window);
    for (size_t rows = FIRST_ROWS; window.start < window.end; rows = cm_min(4 * rows, MOST_ROWS)) {
        size_t left = cm_span_size(window), width = listed->shape.grid.width;
        cm_span part = {window.start,
                        left / width > 2 * rows ? window.start + rows * width : window.end};
        CM_TRY(launch_with_copied_lists(route, part));
        window.start = part.end;
    }
    return CM_OK;
}
