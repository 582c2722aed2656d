/* Reading the record of current bytes. */
#ifndef CM_STORAGE_CURRENT_H
#define CM_STORAGE_CURRENT_H

#include "storage/storage.h"

/* The states of bytes that `side` holds. Unwritten ones count on an exposed side. */
static inline cm_states cm_current_on(const cm_storage *storage, cm_side side)
{
    return cm_only_on(side) | CM_BOTH | (cm_is_exposed(storage, side) ? CM_NOWHERE : 0);
}

/* The states of bytes that only the other side holds. */
static inline cm_states cm_stale_on(const cm_storage *storage, cm_side side)
{
    if (!storage->exposed)
        return cm_only_on(cm_other(side));
    return cm_current_on(storage, cm_other(side)) & ~cm_current_on(storage, side);
}

static inline bool cm_is_stale(const cm_storage *storage, cm_side side, cm_span span)
{
    return cm_ranges_find(&storage->ranges, span, cm_stale_on(storage, side));
}

#endif
