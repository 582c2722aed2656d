/* Moving bytes between any two operands, by whichever method is fastest. Nothing here fails for
 * lack of memory: it takes a slower way. So callers need not reserve on its behalf. */
#ifndef CM_TRANSFER_MOVE_H
#define CM_TRANSFER_MOVE_H

#include "backend/backend.h"

typedef struct cm_route {
    const cm_operand *target;
    const cm_operand *source; /* or NULL, for a fill */
    const cm_pattern *pattern;
    const cm_queue *queue; /* NULL: now, on this thread; all memory must be the host's */
} cm_route;

/* Moves the bytes whose positions are in `window`. Pageable memory is finished with on return, and
 * other memory is used in stream order. */
cm_status cm_move(const cm_route *route, cm_span window);

bool cm_route_is_for_cpu(const cm_route *route);

/* The device whose kernels should serve the route. */
int cm_route_device(const cm_route *route);

/* Calls `step` on parts of `window`, with a route whose index lists the host can read. This blocks
 * if a list is on the device. */
typedef cm_status cm_route_step(const cm_route *route, cm_span window, void *context);
cm_status cm_with_host_lists(const cm_route *route, cm_span window, cm_route_step *step,
                             void *context);

/* The methods that cm_move() chooses from, and that fall back on each other. */
cm_status cm_move_by_cpu(const cm_route *route, cm_span window);
cm_status cm_move_by_kernel(const cm_route *route, cm_span window);
cm_status cm_move_by_staging(const cm_route *route, cm_span window);
cm_status cm_move_by_relay(const cm_route *route, cm_span window);
cm_status cm_move_row_by_row(const cm_route *route, cm_span window);

#endif
