/* Moves that the CPU does, on several threads if they are large. */
#ifndef CM_TRANSFER_CPU_H
#define CM_TRANSFER_CPU_H

#include "transfer/route.h"

/* No queued work may touch the bytes. */
cm_status cm_move_by_cpu(const cm_route *route, cm_span window);

#endif
