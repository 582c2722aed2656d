/* Making a side when it is first needed. */
#ifndef CM_COHERENCE_ENSURE_H
#define CM_COHERENCE_ENSURE_H

#include "storage/storage.h"

cm_status cm_side_create(cm_storage *storage, cm_side side);

static inline cm_status cm_side_ensure(cm_storage *storage, cm_side side)
{
    return cm_side_block(storage, side) ? CM_OK : cm_side_create(storage, side);
}

/* Gets all that a refresh and a mark of `span` need, so that neither can run out of memory.
 * `parts` is how many regions of this storage the call may treat so. */
static inline cm_status cm_prepare(cm_storage *storage, cm_side side, cm_span span, size_t parts)
{
    CM_TRY(cm_side_ensure(storage, side));
    return cm_ranges_reserve(&storage->ranges, span, 2 * parts);
}

#endif
