/* Moves by the library's kernels. */
#ifndef CM_TRANSFER_KERNEL_H
#define CM_TRANSFER_KERNEL_H

#include "transfer/route.h"

/* One device must reach both operands and their lists. */
cm_status cm_move_by_kernel(const cm_route *route, cm_span window);

/* The last resort, which needs no memory and takes any operands. */
cm_status cm_move_row_by_row(const cm_route *route, cm_span window);

#endif
