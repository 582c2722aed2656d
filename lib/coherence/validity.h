/* The only place that changes which bytes are current. Unless a span is the whole storage, each
 * call here needs one paint that was promised (see track/ranges.h). */
#ifndef CM_COHERENCE_VALIDITY_H
#define CM_COHERENCE_VALIDITY_H

#include "coherence/waiter.h"
#include "storage/current.h"

/* What becomes of bytes that a call writes on one side. */
typedef enum cm_outcome {
    CM_STAYS, /* the record stays as it is */
    CM_BECOMES_NEWER,
    CM_BECOMES_SYNCED,
    CM_BECOMES_WRITTEN, /* only unwritten bytes become newer */
} cm_outcome;

typedef struct cm_repaint {
    cm_states from, to;
} cm_repaint;

static inline cm_repaint cm_repaint_for(const cm_storage *storage, cm_side side, cm_outcome outcome)
{
    cm_states to =
        outcome == CM_BECOMES_SYNCED || cm_is_single_copy(storage) ? CM_BOTH : cm_only_on(side);
    return (cm_repaint){outcome == CM_BECOMES_WRITTEN ? CM_NOWHERE : CM_ANY_STATE & ~to, to};
}

static inline bool cm_validity_would_change(const cm_storage *storage, cm_side side, cm_span span,
                                            cm_outcome outcome)
{
    return outcome != CM_STAYS &&
           cm_ranges_find(&storage->ranges, span, cm_repaint_for(storage, side, outcome).from);
}

cm_status cm_validity_repaint(cm_ranges *ranges, cm_span span, cm_repaint repaint);

void cm_validity_change(cm_storage *storage, cm_side side, cm_span span, cm_outcome outcome);

/* The same, but checking mode does not poison the other side, which a cancel may need. */
void cm_validity_change_sparing(cm_storage *storage, cm_side side, cm_span span,
                                cm_outcome outcome);

/* Makes `span` newer on `side`. This gets its own paint, if it needs one. It poisons nothing. */
static inline cm_status cm_validity_write(cm_storage *storage, cm_side side, cm_span span)
{
    cm_ranges *ranges = &storage->ranges;
    cm_repaint repaint = cm_repaint_for(storage, side, CM_BECOMES_NEWER);
    return ranges->states & repaint.from ? cm_validity_repaint(ranges, span, repaint) : CM_OK;
}

/* Brings `span` up to date on `side`: on `queue`, or at once if that is NULL. */
cm_status cm_validity_refresh(cm_storage *storage, cm_side side, cm_span span,
                              const cm_queue *queue, cm_waiter *waiter);

/* The same for all bytes; the shadow must exist. An upload in portions can follow closely behind
 * the download of its block's last owner. */
cm_status cm_validity_refresh_in_portions(cm_storage *storage, cm_side side, const cm_queue *queue);

/* For a side that goes, once the other is up to date. */
void cm_validity_drop_side(cm_storage *storage, cm_side side);

/* For `size` bytes that have all been written on `side`, in place of whatever there was. */
void cm_validity_replace(cm_storage *storage, cm_side side, size_t size);

/* New bytes are unwritten. */
void cm_validity_resize(cm_storage *storage, size_t size);

#endif
