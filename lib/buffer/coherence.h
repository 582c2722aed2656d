/* Keeping a storage's two sides true to its one content. */
#ifndef CM_BUFFER_COHERENCE_H
#define CM_BUFFER_COHERENCE_H

#include "buffer/storage.h"

/* The states of bytes that `side` holds. Unwritten ones count on an exposed side. */
static inline cm_states cm_current_on(const cm_storage *storage, cm_side side)
{
    return cm_only_on(side) | CM_BOTH | (cm_is_exposed(storage, side) ? CM_NOWHERE : 0);
}

/* The states of bytes that only the other side holds. */
static inline cm_states cm_stale_on(const cm_storage *storage, cm_side side)
{
    return cm_current_on(storage, cm_other(side)) & ~cm_current_on(storage, side);
}

static inline bool cm_is_stale(const cm_storage *storage, cm_side side, cm_span span)
{
    return cm_ranges_find(&storage->ranges, span, cm_stale_on(storage, side));
}

/* Gets all that a refresh and a mark of `span` need, so that neither can run out of memory.
 * `parts` is how many regions of this storage the call may treat so. */
static inline cm_status cm_prepare(cm_storage *storage, cm_side side, cm_span span, size_t parts)
{
    CM_TRY(cm_side_ensure(storage, side));
    return cm_ranges_reserve(&storage->ranges, span, 2 * parts);
}

/* Brings `span` up to date on `side`: on `queue`, or at once if that is NULL. */
cm_status cm_refresh(cm_storage *storage, cm_side side, cm_span span, const cm_queue *queue);

/* Makes `span` newer on `side`. */
void cm_mark_written(cm_storage *storage, cm_side side, cm_span span);

#endif
