/* A route is the two operands of a move and its stream. */
#ifndef CM_TRANSFER_ROUTE_H
#define CM_TRANSFER_ROUTE_H

#include "backend/backend.h"
#include "base/totals.h"

typedef struct cm_route {
    const cm_operand *target;
    const cm_operand *source; /* or NULL, for a fill */
    const cm_pattern *pattern;
    const cm_queue *queue; /* NULL: now, on this thread; all memory must be the host's */
} cm_route;

static inline bool cm_is_on_device(const cm_operand *operand)
{
    return operand && !cm_place_is_host(&operand->place);
}

static inline bool cm_has_device_list(const cm_operand *operand)
{
    return operand && cm_shape_has_device_list(&operand->shape);
}

bool cm_route_is_for_cpu(const cm_route *route);

/* The device whose kernels should serve the route. */
int cm_route_device(const cm_route *route);

#endif
