#include "track/uses.h"

#include "base/error.h"
#include "base/heap.h"

#include <stdlib.h>

/* Up to this many uses are kept exactly. */
enum {
    CAP = 64
};

static bool conflicts(const cm_use *use, const cm_grid *bytes, bool writes)
{
    return (writes || use->writes) && cm_grid_overlaps(&use->bytes, bytes);
}

static void retire(cm_use *use)
{
    cm_fence_drop(use->fence);
    use->fence = NULL;
}

static void close_gaps(cm_uses *uses)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < uses->count; i++)
        if (uses->items[i].fence && kept++ != i)
            uses->items[kept - 1] = uses->items[i];
    uses->count = kept;
}

/* Newest first: waiting for a stream's last use settles its earlier ones. */
cm_status cm_uses_order(cm_uses *uses, const cm_grid *bytes, bool writes, const cm_queue *queue)
{
    cm_status status = CM_OK;
    uint64_t awaited = queue ? queue->id : 0;
    bool retired = false;
    for (uint32_t i = uses->count; i-- > 0 && status == CM_OK;) {
        cm_use *use = &uses->items[i];
        cm_fence *fence = use->fence;
        if (queue && (fence->stream_id == queue->id || fence->stream_id == awaited))
            continue;
        if (!conflicts(use, bytes, writes))
            continue;
        if (queue && fence->event && !cm_fence_known_done(fence)) {
            awaited = fence->stream_id;
            status = cm_fence_order(fence, queue);
        } else if ((status = cm_fence_wait(fence)) == CM_OK) {
            retire(use);
            retired = true;
        }
    }
    if (retired)
        close_gaps(uses);
    return status;
}

/* Folds each of the older half into the next like use of its stream, then asks about the rest. */
static void merge_oldest(cm_uses *uses)
{
    uint32_t half = uses->count / 2;
    for (uint32_t i = 0; i < half; i++) {
        cm_use *use = &uses->items[i], *heir = use + 1, *end = uses->items + half;
        while (heir < end &&
               (heir->writes != use->writes || heir->fence->stream_id != use->fence->stream_id))
            heir++;
        bool done = cm_fence_known_done(use->fence);
        if (!done && heir < end)
            heir->bytes =
                cm_grid_of(cm_span_hull(cm_grid_bounds(&heir->bytes), cm_grid_bounds(&use->bytes)));
        if (done || heir < end || (cm_fence_test(use->fence, &done) == CM_OK && done))
            retire(use);
    }
    close_gaps(uses);
}

static bool make_room(cm_uses *uses)
{
    if (uses->capacity >= CAP) {
        merge_oldest(uses);
        if (uses->count <= uses->capacity / 4 * 3)
            return true;
        /* Otherwise that many streams really have work on this block. */
    }
    uint32_t capacity = uses->capacity ? 2 * uses->capacity : 1;
    cm_use *items = cm_reallocate(uses->items, capacity * sizeof *items);
    if (items)
        *uses = (cm_uses){items, uses->count, capacity};
    return uses->count < uses->capacity;
}

/* A write has waited for all that it covers, and any use follows the reads of its own stream. */
static bool replaces(const cm_use *old, const cm_grid *bytes, bool writes, const cm_fence *fence)
{
    bool follows =
        writes || (!old->writes && fence->event && old->fence->stream_id == fence->stream_id);
    return follows && cm_grid_covers(bytes, &old->bytes);
}

cm_status cm_uses_add(cm_uses *uses, const cm_grid *bytes, bool writes, cm_fence *fence)
{
    if (!fence || bytes->width == 0)
        return CM_OK;
    cm_use *kept = uses->items;
    for (uint32_t i = 0; i < uses->count; i++) {
        const cm_use *use = &uses->items[i];
        if (replaces(use, bytes, writes, fence) || cm_fence_known_done(use->fence))
            cm_fence_drop(use->fence);
        else if (kept++ != use)
            kept[-1] = *use;
    }
    uses->count = (uint32_t)(kept - uses->items);

    if (uses->count == uses->capacity && !make_room(uses))
        return cm_fence_wait(fence);
    uses->items[uses->count++] = (cm_use){*bytes, cm_fence_hold(fence), writes};
    return CM_OK;
}

cm_status cm_uses_record(cm_uses *uses, const cm_grid *bytes, const cm_queue *queue)
{
    cm_fence *fence;
    CM_TRY(cm_fence_record(queue, &fence));
    cm_status status = cm_uses_add(uses, bytes, true, fence);
    cm_fence_drop(fence);
    return status;
}

cm_status cm_uses_test(cm_uses *uses, const cm_grid *bytes, bool may_wait, bool *done)
{
    cm_status status = CM_OK;
    *done = true;
    for (uint32_t i = uses->count; i-- > 0 && *done && status == CM_OK;) {
        cm_use *use = &uses->items[i];
        if (!conflicts(use, bytes, true))
            continue;
        status = may_wait && !use->fence->event ? cm_fence_wait(use->fence)
                                                : cm_fence_test(use->fence, done);
        if (status == CM_OK && *done)
            retire(use);
    }
    close_gaps(uses);
    return status;
}

bool cm_uses_prune(cm_uses *uses)
{
    for (uint32_t i = 0; i < uses->count; i++)
        if (cm_fence_known_done(uses->items[i].fence))
            retire(&uses->items[i]);
    close_gaps(uses);
    return uses->count == 0;
}

void cm_uses_finish(cm_uses *uses)
{
    while (uses->count > 0) {
        cm_use *use = &uses->items[--uses->count];
        cm_fence_wait(use->fence);
        retire(use);
    }
    free(uses->items);
    *uses = (cm_uses){0};
}
