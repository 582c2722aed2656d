/* The choice of method. */
#include "transfer/move.h"

#include "base/error.h"
#include "queue/event.h"
#include "transfer/cpu.h"
#include "transfer/direct.h"
#include "transfer/kernel.h"
#include "transfer/staging.h"

cm_status cm_move(const cm_route *route, cm_span window)
{
    if (cm_route_is_for_cpu(route)) {
        if (route->queue)
            CM_TRY(cm_queue_synchronize(route->queue));
        return cm_move_by_cpu(route, window);
    }
    if (!route->source)
        return cm_move_by_kernel(route, window);
    if (cm_is_pageable(route->target) || cm_is_pageable(route->source) ||
        !cm_route_is_direct(route))
        return cm_move_by_staging(route, window);
    return cm_move_directly(route, window);
}
