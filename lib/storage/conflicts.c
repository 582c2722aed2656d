#include "storage/conflicts.h"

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

static cm_status refuse_any(cm_storage *storage, unsigned kinds, cm_span span,
                            cm_open_test *forbids, const void *context)
{
    const cm_open *open = cm_opens_find(storage, kinds, span, forbids, context);
    return open ? cm_open_refuse(open) : CM_OK;
}

typedef struct newcomer {
    cm_side side;
    const cm_grid *bytes;
    bool is_access;
    const cm_queue *queue; /* an access's own */
    cm_boxes *boxes;
} newcomer;

/* Accesses that share a side and a stream see each other's bytes, in the caller's own order. */
static bool may_share(const cm_open *open, const newcomer *next)
{
    if (!next->is_access)
        return false;
    return open->side == next->side && open->intent != CM_OVERWRITE &&
           open->intent != CM_SNAPSHOT &&
           (open->side == CM_HOST || open->queue.id == next->queue->id);
}

static bool stands_in_the_way(cm_open *open, const void *context)
{
    const newcomer *next = context;
    if (may_share(open, next) || !cm_open_overlaps(open, next->side, next->bytes))
        return false;
    if (!next->boxes)
        return true;
    return next->side == open->side || next->side == CM_EITHER_SIDE
               ? cm_boxes_overlap_grid(next->boxes, &open->bytes)
               : cm_boxes_spans_overlap(next->boxes, cm_grid_bounds(&open->bytes));
}

static cm_status allow(cm_storage *storage, newcomer next, bool writes)
{
    if (storage->open_count == 0)
        return CM_OK;
    unsigned kinds = CM_OPEN_WRITES;
    if (writes)
        kinds |= CM_OPEN_READS | (next.side == CM_HOST ? CM_OPEN_SNAPSHOTS : 0);
    return refuse_any(storage, kinds, cm_grid_bounds(next.bytes), stands_in_the_way, &next);
}

cm_status cm_opens_allow_call(cm_storage *storage, cm_side side, const cm_grid *bytes, bool writes)
{
    return cm_opens_allow_boxes(storage, side, bytes, NULL, writes);
}

cm_status cm_opens_allow_boxes(cm_storage *storage, cm_side side, const cm_grid *bytes,
                               cm_boxes *boxes, bool writes)
{
    return allow(storage, (newcomer){side, bytes, false, NULL, boxes}, writes);
}

cm_status cm_opens_allow_access(cm_storage *storage, cm_side side, const cm_grid *bytes,
                                bool writes, const cm_queue *queue)
{
    return allow(storage, (newcomer){side, bytes, true, queue, NULL}, writes);
}

typedef struct download {
    const cm_storage *storage;
    cm_span span;
} download;

static bool would_change(cm_open *snapshot, const void *context)
{
    const download *download = context;
    cm_span held = cm_grid_bounds(&snapshot->bytes), span = download->span;
    cm_span shared = {cm_max(held.start, span.start), cm_min(held.end, span.end)};
    return shared.start < shared.end && cm_is_stale(download->storage, CM_HOST, shared);
}

cm_status cm_opens_allow_download(cm_storage *storage, cm_span span)
{
    return storage->open_count > 0 && cm_is_stale(storage, CM_HOST, span)
               ? refuse_any(storage, CM_OPEN_SNAPSHOTS, span, would_change,
                            &(download){storage, span})
               : CM_OK;
}

static bool is_on_side(cm_open *open, const void *side)
{
    return *(const cm_side *)side == CM_EITHER_SIDE || open->side == *(const cm_side *)side;
}

bool cm_opens_any_on(cm_storage *storage, cm_side side)
{
    return cm_opens_find(storage, CM_ALL_OPENS, (cm_span){0, SIZE_MAX}, is_on_side, &side);
}

cm_status cm_opens_allow_move(cm_storage *storage, cm_side side)
{
    side = cm_is_single_copy(storage) ? CM_EITHER_SIDE : side;
    return refuse_any(storage, CM_ALL_OPENS, (cm_span){0, SIZE_MAX}, is_on_side, &side);
}

cm_status cm_opens_allow_cut(cm_storage *storage, size_t size)
{
    return refuse_any(storage, CM_ALL_OPENS, (cm_span){size + 1, SIZE_MAX}, is_on_side,
                      &(cm_side){CM_EITHER_SIDE});
}
