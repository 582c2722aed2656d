#include "transfer/lists.h"

#include "base/error.h"
#include "queue/event.h"

enum {
    FETCHED_ROWS = 2048
};

void cm_relist(cm_relisted *out, const cm_route *route)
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

size_t cm_narrow_list(cm_shape *shape, cm_span window)
{
    cm_index_list *list = &shape->list;
    size_t first = window.start / shape->grid.width;
    list->indices = (const char *)list->indices + (first - list->first_row) * list->size;
    list->first_row = first;
    return (cm_divide_up(window.end, shape->grid.width) - first) * list->size;
}

static cm_status fetch_list(cm_shape *shape, cm_span window, int64_t *memory, const cm_queue *queue)
{
    size_t size = cm_narrow_list(shape, window);
    CM_TRY(cm_launched(cm_backend->copy(queue, memory, shape->list.indices, size)));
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
        cm_relisted own;
        cm_relist(&own, route);
        for (int i = 0; i < own.count; i++)
            if (cm_shape_has_device_list(&own.operands[i].shape))
                CM_TRY(fetch_list(&own.operands[i].shape, part, fetched[i], route->queue));
        CM_TRY(step(&own.route, part, context));
    }
    return CM_OK;
}
