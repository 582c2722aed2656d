#include "transfer/route.h"

bool cm_route_is_for_cpu(const cm_route *route)
{
    return !cm_is_on_device(route->target) && !cm_is_on_device(route->source) &&
           (!route->queue || cm_is_pageable(route->target) || cm_is_pageable(route->source));
}

int cm_route_device(const cm_route *route)
{
    const cm_operand *target = route->target, *source = route->source;
    if (cm_has_device_list(target) || cm_has_device_list(source))
        return (cm_has_device_list(target) ? target : source)->shape.list.device;
    if (cm_is_on_device(source) &&
        (!cm_is_on_device(target) || source->place.device == route->queue->device))
        return source->place.device;
    return cm_is_on_device(target) ? target->place.device : route->queue->device;
}
