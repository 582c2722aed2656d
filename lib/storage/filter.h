/* A copy that moves only those bytes of its source that are in certain states, such as the ones
 * that are stale on the other side. */
#ifndef CM_STORAGE_FILTER_H
#define CM_STORAGE_FILTER_H

#include "storage/ranges.h"
#include "transfer/move.h"

/* `ranges` describes the source. `moved` gets the number of bytes. */
cm_status cm_move_filtered(const cm_route *route, const cm_ranges *ranges, cm_states wanted,
                           size_t *moved);

#endif
