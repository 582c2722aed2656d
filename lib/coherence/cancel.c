#include "coherence/cancel.h"

#include "base/heap.h"
#include "coherence/validity.h"
#include "storage/opens.h"

/* A list of these ends with one that has no state. */
typedef struct cm_old_run {
    cm_span span;
    cm_states state;
} cm_old_run;

static size_t list_runs(const cm_ranges *ranges, cm_span span, cm_old_run *out)
{
    static const cm_states states[] = {CM_NOWHERE, CM_HOST_ONLY, CM_BOTH};
    size_t count = 0;
    for (size_t i = 0; i < sizeof states / sizeof *states; i++)
        for (cm_span rest = span, run; cm_ranges_next(ranges, &rest, states[i], &run); count++)
            if (out)
                out[count] = (cm_old_run){run, states[i]};
    return count;
}

cm_status cm_cancel_prepare(cm_storage *storage, cm_open *open)
{
    cm_span span = cm_grid_bounds(&open->bytes);
    cm_states states = cm_ranges_find(&storage->ranges, span, CM_ANY_STATE);
    open->old_states = states;
    if (cm_is_one_state(states))
        return CM_OK;
    size_t count = list_runs(&storage->ranges, span, NULL);
    if (!(open->old_runs = cm_allocate_zeroed((count + 1) * sizeof(cm_old_run))))
        return CM_ERROR_HOST_MEMORY;
    list_runs(&storage->ranges, span, open->old_runs);
    return CM_OK;
}

static bool forbid(cm_open *open, const void *unused)
{
    (void)unused;
    open->has_lost_old_bytes = open->old_states & ~CM_DEVICE_ONLY;
    return false;
}

void cm_cancel_forbid(cm_storage *storage)
{
    cm_opens_find(storage, CM_OPEN_WRITES, (cm_span){0, SIZE_MAX}, forbid, NULL);
}

cm_status cm_cancel(cm_storage *storage, const cm_open *open)
{
    if (open->has_lost_old_bytes)
        return cm_fail(CM_ERROR_INVALID, "the old bytes are gone: the shadow was evicted or moved, "
                                         "or a side exposed, while the access was open");
    cm_old_run whole[] = {{cm_grid_bounds(&open->bytes), open->old_states}, {.state = 0}};
    for (const cm_old_run *run = open->old_runs ? open->old_runs : whole; run->state; run++)
        CM_TRY(cm_validity_repaint(&storage->ranges, run->span,
                                   (cm_repaint){CM_ANY_STATE, run->state}));
    return CM_OK;
}
