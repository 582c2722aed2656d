#include "coherence/validity.h"

#include "coherence/flow.h"
#include "coherence/poison.h"

cm_status cm_refresh(cm_storage *storage, cm_side side, cm_span span, const cm_queue *queue)
{
    cm_states stale = cm_stale_on(storage, side);
    if (!cm_ranges_find(&storage->ranges, span, stale))
        return CM_OK;
    cm_part part = {.storage = storage, .shape = cm_shape_of(span)};
    cm_end target = cm_side_end(&part, side), source = cm_side_end(&part, cm_other(side));
    CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .only = stale, .queue = queue}));
    cm_ranges_paint(&storage->ranges, span, stale, CM_BOTH);
    return CM_OK;
}

void cm_mark_written(cm_storage *storage, cm_side side, cm_span span)
{
    bool single = cm_is_single_copy(storage);
    if (cm_checking() && !single)
        cm_check_poison(storage, cm_other(side), span, cm_current_on(storage, cm_other(side)));
    cm_ranges_paint(&storage->ranges, span, CM_ANY_STATE, single ? CM_BOTH : cm_only_on(side));
}
