#include "transfer/direct.h"

#include "transfer/devices.h"
#include "transfer/kernel.h"

bool cm_route_is_direct(const cm_route *route)
{
    const cm_operand *target = route->target, *source = route->source;
    if (cm_is_on_device(target) &&
        cm_is_on_device(source)) /* enables peer access, where it exists */
        cm_device_reaches(target->place.device, &source->place);
    if (cm_shape_is_dense(&target->shape) && cm_shape_is_dense(&source->shape))
        return true;
    int device = cm_route_device(route);
    return cm_device_reaches(device, &target->place) && cm_device_reaches(device, &source->place) &&
           (!cm_has_device_list(source) || source->shape.list.device == device);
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

cm_status cm_move_directly(const cm_route *route, cm_span window)
{
    const cm_operand *target = route->target, *source = route->source;
    const cm_shape *to = &target->shape, *from = &source->shape;
    if (cm_shape_is_dense(to) && cm_shape_is_dense(from) &&
        (cm_is_on_device(target) || cm_is_on_device(source)))
        return cm_launched(cm_backend->copy(
            route->queue, target->place.address + (to->grid.offset + window.start),
            source->place.address + (from->grid.offset + window.start), cm_span_size(window)));

    size_t width = (cm_shape_is_dense(to) ? from : to)->grid.width;
    cm_grid target_rect, source_rect;
    if (cm_is_on_device(target) != cm_is_on_device(source) &&
        as_rect(to, window, width, &target_rect) && as_rect(from, window, width, &source_rect) &&
        suits_copy_engine(cm_is_on_device(target) ? &source_rect : &target_rect))
        return cm_launched(cm_backend->copy_rect(route->queue, target->place.address, &target_rect,
                                                 source->place.address, &source_rect));

    return cm_move_by_kernel(route, window);
}
