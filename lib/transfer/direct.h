/* Copies in one leg between mapped operands, by the copy engine or a kernel. */
#ifndef CM_TRANSFER_DIRECT_H
#define CM_TRANSFER_DIRECT_H

#include "transfer/route.h"

bool cm_route_is_direct(const cm_route *route);
cm_status cm_move_directly(const cm_route *route, cm_span window);

#endif
