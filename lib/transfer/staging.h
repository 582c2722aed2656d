/* Moves in two legs, with pinned memory between: for pageable memory, where the CPU does one leg
 * while the device does the other, and between devices that cannot reach each other. */
#ifndef CM_TRANSFER_STAGING_H
#define CM_TRANSFER_STAGING_H

#include "transfer/route.h"

cm_status cm_move_by_staging(const cm_route *route, cm_span window);

#endif
