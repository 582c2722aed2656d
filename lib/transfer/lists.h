/* Pointing a route to other copies of its index lists. */
#ifndef CM_TRANSFER_LISTS_H
#define CM_TRANSFER_LISTS_H

#include "transfer/route.h"

/* A route with operands of its own, whose lists may be pointed elsewhere. */
typedef struct cm_relisted {
    cm_route route;
    cm_operand operands[2];
    int count;
} cm_relisted;

void cm_relist(cm_relisted *out, const cm_route *route);

/* Narrows the list to the rows of `window`, and gives their indices' size in bytes. */
size_t cm_narrow_list(cm_shape *shape, cm_span window);

/* Calls `step` on parts of `window`, with a route whose index lists the host can read. This blocks
 * if a list is on the device. */
typedef cm_status cm_route_step(const cm_route *route, cm_span window, void *context);
cm_status cm_with_host_lists(const cm_route *route, cm_span window, cm_route_step *step,
                             void *context);

#endif
