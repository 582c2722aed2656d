/* Moving bytes between any two operands, by whichever method is fastest. Nothing here fails for
 * lack of memory: it takes a slower way. So callers need not reserve on its behalf. */
#ifndef CM_TRANSFER_MOVE_H
#define CM_TRANSFER_MOVE_H

#include "transfer/methods.h"

/* Moves the bytes whose positions are in `window`. Pageable memory is finished with on return, and
 * other memory is used in stream order. */
cm_status cm_move(const cm_route *route, cm_span window);

#endif
