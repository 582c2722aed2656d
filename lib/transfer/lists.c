/* Bringing index lists to whoever walks them: to a kernel, or to the host. */
#include "base/error.h"
#include "track/fence.h"
#include "transfer/devices.h"
#include "transfer/move.h"
#include "transfer/scratch.h"

#include <string.h>

enum {
    FIRST_ROWS = 16384,
    MOST_ROWS = 262144,
    FETCHED_ROWS = 2048
};

/* A route with operands of its own, whose lists may be pointed elsewhere. */
typedef struct relisted {
    cm_route route;
    cm_operand operands[2];
    int count;
} relisted;

static void relist(relisted *out, const cm_route *route)
{
    out->route = *route;
    out->operands[0] = *route->target;
    out->route.target = &out->operands[0];
    out->count = route->source ? 2 : 1;
    if (route->source) {
        out->operands[1] = *route->source;
        out->route.source = &out->operands[1];
    }
}

/* Narrows the list to the rows of `window`, and gives their indices' size in bytes. */
static size_t narrow_list(cm_shape *shape, cm_span window)
{
    cm_index_list *list = &shape->list;
    size_t first = window.start / shape->grid.width;
    list->indices = (const char *)list->indices + (first - list->first_row) * list->size;
    list->first_row = first;
    return (cm_divide_up(window.end, shape->grid.width) - first) * list->size;
}

static cm_status launch(const cm_route *route, cm_span window)
{
    cm_queue queue;
    CM_TRY(cm_detour_begin(route->queue, cm_route_device(route), &queue));
    cm_status status = route->source
                           ? cm_backend->gather(&queue, route->target, route->source, window)
                           : cm_backend->fill(&queue, route->target, route->pattern, window);
    return cm_detour_end(route->queue, &queue, status);
}

static bool has_host_list(const cm_operand *operand)
{
    return operand->shape.list.size && !cm_shape_has_device_list(&operand->shape);
}

/* Host lists are copied, since the caller may free them as soon as the call returns. */
static cm_status launch_with_copied_lists(const cm_route *route, cm_span window)
{
    relisted own;
    relist(&own, route);
    size_t sizes[2] = {0, 0};
    for (int i = 0; i < own.count; i++)
        if (has_host_list(&own.operands[i]))
            sizes[i] = narrow_list(&own.operands[i].shape, window);

    size_t starts[2] = {0, cm_round_up(sizes[0], sizeof(int64_t))};
    cm_block *scratch = cm_scratch_take(route->queue, starts[1] + sizes[1]);
    if (!scratch)
        return cm_move_row_by_row(route, window);
    for (int i = 0; i < own.count; i++) {
        cm_index_list *list = &own.operands[i].shape.list;
        if (sizes[i] > 0) {
            memcpy(scratch->place.address + starts[i], list->indices, sizes[i]);
            list->indices = scratch->place.mapped + starts[i];
        }
    }
    return cm_scratch_give(scratch, route->queue, launch(&own.route, window));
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

static cm_status fetch_list(cm_shape *shape, cm_span window, int64_t *memory, const cm_queue *queue)
{
    size_t size = narrow_list(shape, window);
    CM_TRY(cm_backend->copy(queue, memory, shape->list.indices, size));
    shape->list.indices = memory;
    shape->list.device = CM_NO_DEVICE;
    return cm_queue_synchronize(queue);
}

/* How many of the operand's bytes one fetch of its list can serve. */
static size_t fetched_bytes(const cm_operand *operand)
{
    const cm_shape *shape = &operand->shape;
    return cm_shape_has_device_list(shape) ? (FETCHED_ROWS - 1) * shape->grid.width : SIZE_MAX;
}

cm_status cm_with_host_lists(const cm_route *route, cm_span window, cm_route_step *step,
                             void *context)
{
    size_t stride = cm_min(fetched_bytes(route->target),
                           route->source ? fetched_bytes(route->source) : SIZE_MAX);
    if (stride == SIZE_MAX)
        return step(route, window, context);

    for (; window.start < window.end; window.start += stride) {
        cm_span part = {window.start, cm_min(window.start + stride, window.end)};
        int64_t fetched[2][FETCHED_ROWS];
        relisted own;
        relist(&own, route);
        for (int i = 0; i < own.count; i++)
            if (cm_shape_has_device_list(&own.operands[i].shape))
                CM_TRY(fetch_list(&own.operands[i].shape, part, fetched[i], route->queue));
        CM_TRY(step(&own.route, part, context));
    }
    return CM_OK;
}
