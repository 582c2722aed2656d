/* Moving only those bytes of a route's source that are in certain states. */
#ifndef CM_TRANSFER_FILTER_H
#define CM_TRANSFER_FILTER_H

#include "storage/ranges.h"
#include "transfer/move.h"

/* `ranges` describes the source. `moved` gets the number of
 * bytes. */
cm_status cm_move_filtered(const cm_route *route, const cm_ranges *ranges, cm_states wanted,
                           size_t *moved);

#endif
