#include "coherence/validity.h"

#include "coherence/flow.h"
#include "coherence/poison.h"

cm_status cm_validity_repaint(cm_ranges *ranges, cm_span span, cm_repaint repaint)
{
    bool is_whole = cm_ranges_is_whole(ranges, span);
    CM_TRY(is_whole ? CM_OK : cm_ranges_promise(ranges, 1));
    cm_ranges_paint(ranges, span, repaint.from, repaint.to);
    if (!is_whole)
        cm_ranges_redeem(ranges, 1);
    return CM_OK;
}

void cm_validity_change_sparing(cm_storage *storage, cm_side side, cm_span span, cm_outcome outcome)
{
    cm_repaint repaint = cm_repaint_for(storage, side, outcome);
    cm_ranges_paint(&storage->ranges, span, repaint.from, repaint.to);
}

void cm_validity_change(cm_storage *storage, cm_side side, cm_span span, cm_outcome outcome)
{
    if (cm_checking() && outcome == CM_BECOMES_NEWER && !cm_is_single_copy(storage))
        cm_check_poison(storage, cm_other(side), span, cm_current_on(storage, cm_other(side)));
    cm_validity_change_sparing(storage, side, span, outcome);
}

static inline cm_status refresh(cm_storage *storage, cm_side side, cm_span span,
                                const cm_queue *queue, cm_waiter *waiter, bool in_portions)
{
    cm_states stale = cm_stale_on(storage, side);
    if (!cm_ranges_find(&storage->ranges, span, stale))
        return CM_OK;
    cm_part part = {.storage = storage, .shape = cm_shape_of(span)};
    cm_endpoint target = cm_side_endpoint(&part, side),
                source = cm_side_endpoint(&part, cm_other(side));
    CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .only = stale, .queue = queue,
                                  .in_portions = in_portions, .waiter = waiter}));
    cm_ranges_paint(&storage->ranges, span, stale, CM_BOTH);
    return CM_OK;
}

cm_status cm_validity_refresh(cm_storage *storage, cm_side side, cm_span span,
                              const cm_queue *queue, cm_waiter *waiter)
{
    return refresh(storage, side, span, queue, waiter, false);
}

cm_status cm_validity_refresh_in_portions(cm_storage *storage, cm_side side, const cm_queue *queue)
{
    /* A pageable shadow makes the host wait. Checking mode hands no block on, and keeps track of
     * only a few queued writes. */
    bool gains = storage->host_block->place.mapped && !cm_checking();
    return refresh(storage, side, cm_whole(storage), queue, NULL, gains);
}

void cm_validity_drop_side(cm_storage *storage, cm_side side)
{
    cm_ranges_paint(&storage->ranges, cm_whole(storage), CM_BOTH, cm_only_on(cm_other(side)));
}

void cm_validity_replace(cm_storage *storage, cm_side side, size_t size)
{
    storage->has_shrunk |= storage->exposed && size < storage->ranges.size;
    cm_ranges_resize(&storage->ranges, 0);
    cm_ranges_resize(&storage->ranges, size);
    cm_ranges_paint(&storage->ranges, cm_whole(storage), CM_ANY_STATE,
                    cm_repaint_for(storage, side, CM_BECOMES_NEWER).to);
}

void cm_validity_resize(cm_storage *storage, size_t size)
{
    storage->has_shrunk |= storage->exposed && size < storage->ranges.size;
    cm_ranges_resize(&storage->ranges, size);
}
