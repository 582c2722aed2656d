#include "track/uses.h"

#include "base/error.h"
#include "base/heap.h"

#include <stdlib.h>

/* Up to this many uses are kept exactly. */
enum {
    CAP = 64
};

static bool conflicts(const cm_use *use, const cm_grid *bytes, cm_boxes *boxes, bool writes)
{
    return (writes || cm_use_writes(use)) &&
           cm_boxes_meet(bytes, boxes, &use->bytes, cm_use_boxes(use));
}

static void retire(cm_use *use)
{
    cm_fence_drop(use->fence, 1);
    cm_boxes_drop(cm_use_boxes(use));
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

static cm_status block_on(cm_uses *uses, cm_fence *fence, const cm_grid *bytes, cm_boxes *boxes,
                          bool writes)
{
    cm_status status = cm_fence_wait(cm_fence_hold(fence));
    if (status == CM_OK && !cm_fence_known_done(fence)) { /* the shared fence of everything */
        for (uint32_t i = 0; i < uses->count; i++)
            if (uses->items[i].fence == fence && conflicts(&uses->items[i], bytes, boxes, writes))
                retire(&uses->items[i]);
        close_gaps(uses);
    }
    cm_fence_drop(fence, 1);
    return status;
}

/* Newest first: waiting for a stream's last use settles its earlier ones. */
cm_status cm_uses_order_boxes(cm_uses *uses, const cm_grid *bytes, cm_boxes *boxes, bool writes,
                              const cm_queue *queue)
{
    if (cm_uses_precede(uses, queue))
        return CM_OK;
    uint64_t followed = queue ? queue->id : 0;
    for (uint32_t left = uses->count; left > 0;) {
        const cm_use *use = &uses->items[--left];
        cm_fence *fence = use->fence;
        if ((queue && (fence->stream_id == queue->id || fence->stream_id == followed)) ||
            !conflicts(use, bytes, boxes, writes) || cm_fence_known_done(fence))
            continue;
        if (queue && fence->event) {
            followed = fence->stream_id;
            CM_TRY(cm_fence_order(fence, queue));
            continue;
        }
        uint32_t additions = uses->additions;
        CM_TRY(block_on(uses, fence, bytes, boxes, writes));
        if (uses->additions != additions || left > uses->count)
            left = uses->count;
    }
    if (!queue)
        cm_uses_prune(uses);
    return CM_OK;
}

bool cm_uses_collect(const cm_uses *uses, const cm_grid *bytes, bool writes, cm_awaited *awaited)
{
    for (uint32_t i = uses->count; i-- > 0;) {
        cm_fence *fence = uses->items[i].fence;
        if (cm_awaited_covers(awaited, fence)) {
            if (uses->stream_id == fence->stream_id) /* the rest are older still */
                break;
        } else if (conflicts(&uses->items[i], bytes, NULL, writes) && !cm_fence_known_done(fence) &&
                   !cm_awaited_add(awaited, fence)) {
            return false;
        }
    }
    return true;
}

/* Folds each of the older half into the next like use of its stream, then asks about the rest. */
static void merge_oldest(cm_uses *uses)
{
    uint32_t half = uses->count / 2;
    for (uint32_t i = 0; i < half; i++) {
        cm_use *use = &uses->items[i], *heir = use + 1, *end = uses->items + half;
        while (heir < end && (cm_use_writes(heir) != cm_use_writes(use) ||
                              heir->fence->stream_id != use->fence->stream_id))
            heir++;
        bool done = cm_fence_known_done(use->fence);
        if (!done && heir < end) {
            heir->bytes =
                cm_grid_of(cm_span_hull(cm_grid_bounds(&heir->bytes), cm_grid_bounds(&use->bytes)));
            cm_boxes_drop(cm_use_boxes(heir));
            heir->manner = cm_use_manner(NULL, cm_use_writes(heir));
        }
        if (done || heir < end || (cm_fence_test(use->fence, false, &done) == CM_OK && done))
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
    uint32_t capacity = 2 * uses->capacity;
    cm_use *items = cm_reallocate(uses->items, capacity * sizeof *items);
    if (items) {
        uses->items = items;
        uses->capacity = capacity;
    }
    return uses->count < uses->capacity;
}

/* A write has waited for all that it covers, and any use follows the reads of its own stream. */
static bool replaces(const cm_use *old, const cm_grid *bytes, const cm_boxes *boxes, bool writes,
                     const cm_fence *fence)
{
    bool follows = writes || (!cm_use_writes(old) && fence->event &&
                              old->fence->stream_id == fence->stream_id);
    return follows && cm_grid_covers(bytes, &old->bytes) &&
           (!boxes || (cm_use_boxes(old) && cm_boxes_equal(boxes, cm_use_boxes(old))));
}

/* If the wait fails, the newest use comes to stand for all work on all bytes. */
static cm_status wait_instead(cm_uses *uses, cm_fence *fence)
{
    cm_status status = cm_fence_wait(fence);
    if (status != CM_OK) {
        if (uses->count == uses->capacity)
            retire(&uses->items[--uses->count]);
        uses->items[uses->count++] = (cm_use){.bytes = cm_all_bytes,
                                              .fence = cm_fence_of_everything(1),
                                              .manner = cm_use_manner(NULL, true)};
        uses->stream_id = CM_ANY_STREAM;
        uses->additions++;
    }
    return status;
}

cm_status cm_uses_add_boxes(cm_uses *uses, const cm_grid *bytes, cm_boxes *boxes, bool writes,
                            cm_stamp *stamp)
{
    cm_fence *fence = stamp->fence;
    if (!fence || fence->done || bytes->width == 0 ||
        cm_uses_renew_boxes(uses, bytes, boxes, writes, stamp))
        return CM_OK;
    uint64_t stream_id = fence->stream_id;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < uses->count; i++) {
        const cm_use *use = &uses->items[i];
        if (replaces(use, bytes, boxes, writes, fence) || cm_fence_known_done(use->fence)) {
            cm_stamp_give_up(stamp, use->fence);
            cm_boxes_drop(cm_use_boxes(use));
            continue;
        }
        if (use->fence->stream_id != stream_id)
            stream_id = CM_ANY_STREAM;
        if (kept++ != i)
            uses->items[kept - 1] = *use;
    }
    uses->count = kept;
    uses->stream_id = stream_id;
    uses->additions++;

    if (uses->count == uses->capacity && !make_room(uses)) {
        stamp->stream_id = 0; /* other threads may record later uses during the wait */
        return wait_instead(uses, fence);
    }
    uses->items[uses->count++] =
        (cm_use){*bytes, fence, cm_use_manner(cm_boxes_hold(boxes), writes)};
    stamp->taken++;
    return CM_OK;
}

cm_status cm_uses_record(cm_uses *uses, const cm_grid *bytes, const cm_queue *queue)
{
    cm_stamp stamp;
    cm_status status = cm_stamp_begin(&stamp, queue);
    status = cm_first_failure(status, cm_uses_add(uses, bytes, true, &stamp));
    cm_stamp_end(&stamp);
    return status;
}

bool cm_uses_are_done(cm_uses *uses)
{
    for (bool done; uses->count > 0; retire(&uses->items[--uses->count]))
        if (cm_fence_test(uses->items[uses->count - 1].fence, false, &done) != CM_OK || !done)
            return false;
    return true;
}

bool cm_uses_prune(cm_uses *uses)
{
    for (uint32_t i = 0; i < uses->count; i++)
        if (cm_fence_known_done(uses->items[i].fence))
            retire(&uses->items[i]);
    close_gaps(uses);
    return uses->count == 0;
}

cm_status cm_uses_init(cm_uses *uses)
{
    *uses = (cm_uses){.items = cm_reallocate(NULL, sizeof *uses->items), .capacity = 1};
    return uses->items ? CM_OK : CM_ERROR_HOST_MEMORY;
}

void cm_uses_clear(cm_uses *uses)
{
    while (uses->count > 0)
        retire(&uses->items[--uses->count]);
}

void cm_uses_free(cm_uses *uses)
{
    cm_uses_clear(uses);
    free(uses->items);
}
