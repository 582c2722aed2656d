#include "storage/opens.h"

#include "base/heap.h"
#include "storage/current.h"

bool cm_open_overlaps(const cm_open *open, cm_side side, const cm_grid *bytes)
{
    if (side == open->side || side == CM_EITHER_SIDE)
        return cm_grid_overlaps(&open->bytes, bytes);
    return cm_span_overlaps(cm_grid_bounds(&open->bytes), cm_grid_bounds(bytes));
}

cm_status cm_open_refuse(const cm_open *open)
{
    static const char *const intents[] = {[CM_READ] = "CM_READ",
                                          [CM_OVERWRITE] = "CM_OVERWRITE",
                                          [CM_READ_WRITE] = "CM_READ_WRITE",
                                          [CM_SNAPSHOT] = "CM_SNAPSHOT"};
    cm_span bounds = cm_grid_bounds(&open->bytes);
    return cm_fail(CM_ERROR_BUSY, "a %s access is open on the %s, over %zu bytes at offset %zu",
                   intents[open->intent], cm_side_name(open->side), cm_span_size(bounds),
                   bounds.start);
}

static bool conflicts(const cm_open *open, cm_side side, const cm_grid *bytes, bool writes)
{
    bool matters = open->intent == CM_SNAPSHOT ? writes && side == CM_HOST
                                               : writes || cm_intent_writes(open->intent);
    return matters && cm_open_overlaps(open, side, bytes);
}

cm_status cm_opens_allow_call(const cm_storage *storage, cm_side side, const cm_grid *bytes,
                              bool writes)
{
    for (uint32_t i = 0; i < storage->open_count; i++)
        if (conflicts(&storage->opens[i], side, bytes, writes))
            return cm_open_refuse(&storage->opens[i]);
    return CM_OK;
}

/* Accesses that share a side and a stream see each other's bytes, in the caller's own order. */
static bool may_share(const cm_open *open, const cm_open *access)
{
    return open->side == access->side && open->intent != CM_OVERWRITE &&
           open->intent != CM_SNAPSHOT &&
           (open->side == CM_HOST || open->queue.id == access->queue.id);
}

cm_status cm_opens_allow_access(const cm_storage *storage, const cm_open *access)
{
    for (uint32_t i = 0; i < storage->open_count; i++) {
        const cm_open *open = &storage->opens[i];
        if (!may_share(open, access) &&
            conflicts(open, access->side, &access->bytes, cm_intent_writes(access->intent)))
            return cm_open_refuse(open);
    }
    return access->side == CM_HOST
               ? cm_opens_allow_download(storage, cm_grid_bounds(&access->bytes))
               : CM_OK;
}

cm_status cm_opens_allow_download(const cm_storage *storage, cm_span span)
{
    for (uint32_t i = 0; i < storage->open_count; i++) {
        const cm_open *open = &storage->opens[i];
        cm_span held = cm_grid_bounds(&open->bytes);
        cm_span shared = {cm_max(held.start, span.start), cm_min(held.end, span.end)};
        if (open->intent == CM_SNAPSHOT && shared.start < shared.end &&
            cm_is_stale(storage, CM_HOST, shared))
            return cm_open_refuse(open);
    }
    return CM_OK;
}

cm_status cm_opens_grow(cm_storage *storage)
{
    bool on_heap = storage->opens != &storage->first_open;
    uint32_t capacity = 2 * storage->open_capacity;
    cm_open *opens = cm_reallocate(on_heap ? storage->opens : NULL, capacity * sizeof *opens);
    if (!opens)
        return CM_ERROR_HOST_MEMORY;
    if (!on_heap)
        opens[0] = storage->first_open;
    storage->opens = opens;
    storage->open_capacity = capacity;
    return CM_OK;
}
