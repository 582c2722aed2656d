/* The choice of method, and the methods that need no memory of their own. */
#include "transfer/move.h"

#include "base/error.h"
#include "base/workers.h"
#include "track/fence.h"
#include "transfer/devices.h"

#define SMALLEST_SHARED (512 * CM_KIB) /* less is done before a worker wakes */
#define CPU_GRAIN (64 * CM_KIB)

static bool is_on_device(const cm_operand *operand)
{
    return operand && !cm_place_is_host(&operand->place);
}

static bool has_device_list(const cm_operand *operand)
{
    return operand && cm_shape_has_device_list(&operand->shape);
}

bool cm_route_is_for_cpu(const cm_route *route)
{
    return !is_on_device(route->target) && !is_on_device(route->source) &&
           (!route->queue || cm_is_pageable(route->target) || cm_is_pageable(route->source));
}

int cm_route_device(const cm_route *route)
{
    const cm_operand *target = route->target, *source = route->source;
    if (has_device_list(target) || has_device_list(source))
        return (has_device_list(target) ? target : source)->shape.list.device;
    if (is_on_device(source) &&
        (!is_on_device(target) || source->place.device == route->queue->device))
        return source->place.device;
    return is_on_device(target) ? target->place.device : route->queue->device;
}

static void loop(void *context, cm_span share)
{
    const cm_route *route = context;
    if (route->source)
        cm_loop_copy(route->target, route->source, share);
    else
        cm_loop_fill(route->target, route->pattern, share);
}

static cm_status run_loops(const cm_route *route, cm_span window, void *unused)
{
    (void)unused;
    /* A list may name a record twice, and threads would race on it. */
    if (cm_span_size(window) < SMALLEST_SHARED || route->target->shape.list.size)
        loop((void *)route, window);
    else
        cm_workers_split(window, CPU_GRAIN, loop, (void *)route);
    return CM_OK;
}

cm_status cm_move_by_cpu(const cm_route *route, cm_span window)
{
    return cm_with_host_lists(route, window, run_loops, NULL);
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
        CM_TRY(source ? cm_backend->copy(route->queue, target->place.address + row.target,
                                         source->place.address + row.source, row.size)
                      : cm_move(&(cm_route){&dense, NULL, route->pattern, route->queue},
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

/* The rows of `width` bytes that make up the window, if the copy engine can take them. */
static bool as_rect(const cm_shape *shape, cm_span window, size_t width, cm_grid *out)
{
    const cm_grid *grid = &shape->grid;
    bool dense = cm_shape_is_dense(shape);
    size_t pitch = dense ? width : grid->row_pitch;
    *out = (cm_grid){grid->offset + window.start / width * pitch,
                     width,
                     cm_span_size(window) / width,
                     pitch,
                     1,
                     0};
    return !shape->list.size && grid->slices == 1 && (dense || grid->width == width) &&
           pitch >= width && pitch <= INT32_MAX && (window.start % width | window.end % width) == 0;
}

/* Across the bus, the copy engine starts 4 us sooner than a kernel, but pays a few ns for each row,
 * and more if the host's rows are apart. */
static bool suits_copy_engine(const cm_grid *host)
{
    bool packed = host->row_pitch == host->width;
    return host->rows <= 1024 || host->width >= 2 * CM_KIB ||
           (host->width >= 128 && (packed || host->rows <= 4096));
}

static cm_status copy_mapped(const cm_route *route, cm_span window)
{
    const cm_operand *target = route->target, *source = route->source;
    const cm_shape *to = &target->shape, *from = &source->shape;
    if (is_on_device(target) && is_on_device(source)) /* enables peer access, where it exists */
        cm_device_reaches(target->place.device, &source->place);

    if (cm_shape_is_dense(to) && cm_shape_is_dense(from) &&
        (is_on_device(target) || is_on_device(source)))
        return cm_backend->copy(
            route->queue, target->place.address + (to->grid.offset + window.start),
            source->place.address + (from->grid.offset + window.start), cm_span_size(window));

    size_t width = (cm_shape_is_dense(to) ? from : to)->grid.width;
    cm_grid target_rect, source_rect;
    if (is_on_device(target) != is_on_device(source) && as_rect(to, window, width, &target_rect) &&
        as_rect(from, window, width, &source_rect) &&
        suits_copy_engine(is_on_device(target) ? &source_rect : &target_rect))
        return cm_backend->copy_rect(route->queue, target->place.address, &target_rect,
                                     source->place.address, &source_rect);

    int device = cm_route_device(route);
    if (!cm_device_reaches(device, &target->place) || !cm_device_reaches(device, &source->place) ||
        (has_device_list(source) && from->list.device != device))
        return cm_move_by_relay(route, window);
    return cm_move_by_kernel(route, window);
}

cm_status cm_move(const cm_route *route, cm_span window)
{
    if (cm_route_is_for_cpu(route)) {
        if (route->queue)
            CM_TRY(cm_queue_synchronize(route->queue));
        return cm_move_by_cpu(route, window);
    }
    if (!route->source)
        return cm_move_by_kernel(route, window);
    if (cm_is_pageable(route->target) || cm_is_pageable(route->source))
        return cm_move_by_staging(route, window);
    return copy_mapped(route, window);
}
