/* The list of a block's pending work. It stays short: new work replaces what it covers and follows,
 * and finished work is dropped whenever that is known. */
#include "queue/pending.h"

#include "base/heap.h"
#include "base/lock.h"

#include <stdlib.h>

/* Up to this many entries are kept exactly. */
enum {
    MOST_EXACT = 64
};

void cm_pending_init(cm_pending *pending)
{
    *pending = (cm_pending){.items = &pending->first, .capacity = 1};
}

static cm_work *items_on_heap(const cm_pending *pending)
{
    return pending->items == &pending->first ? NULL : pending->items;
}

static bool must_follow(const cm_work *work, const cm_footprint *bytes, bool writes,
                        const cm_queue *queue)
{
    const cm_event *event = work->event;
    if (queue && (event->stream_id == queue->id || event->follower == queue->id))
        return false;
    return (writes || work->writes) && !cm_event_has_passed(event) &&
           cm_footprints_overlap(bytes, &work->bytes);
}

/* Newest first, since waiting for a stream's last work settles its earlier work. */
void cm_pending_collect(const cm_pending *pending, const cm_footprint *bytes, bool writes,
                        const cm_queue *queue, cm_events *out)
{
    if (cm_pending_precedes(pending, queue))
        return;
    for (uint32_t i = pending->count; i-- > 0;)
        if (must_follow(&pending->items[i], bytes, writes, queue))
            cm_events_add(out, pending->items[i].event, false);

    /* Reads on ever new streams wait for nothing, and so would never be seen to finish. */
    for (uint64_t i = 0; queue && pending->count > MOST_EXACT / 2 && i < 2; i++)
        cm_events_add(out, pending->items[(2 * cm_event_clock() + i) % pending->count].event, true);
}

cm_event *cm_pending_latest_elsewhere(const cm_pending *pending, const cm_queue *queue,
                                      cm_event *latest)
{
    if (cm_pending_precedes(pending, queue))
        return latest;
    for (const cm_work *work = pending->items; work < pending->items + pending->count; work++)
        if (work->event->stream_id != queue->id &&
            (!latest || work->event->number > latest->number))
            latest = work->event;
    return latest;
}

void cm_pending_collect_queries(const cm_pending *pending, cm_events *out)
{
    const cm_event *later = NULL;
    for (uint32_t i = pending->count; i-- > 0;) {
        cm_event *event = pending->items[i].event;
        if (!cm_event_has_passed(event) && !(later && cm_event_follows(later, event))) {
            /* Spare wait: it only asks, so that finished work is forgotten sooner. */
            cm_events_add(out, event, true);
            later = event;
        }
    }
}

static void retire(cm_work *work)
{
    cm_event_drop(work->event);
    cm_boxes_drop(work->bytes.boxes);
    work->event = NULL;
}

static void close_gaps(cm_pending *pending)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < pending->count; i++) {
        const cm_event *event = pending->items[i].event;
        if (!event)
            continue;
        pending->stream_id =
            kept == 0 || pending->stream_id == event->stream_id ? event->stream_id : CM_ANY_STREAM;
        if (kept++ != i)
            pending->items[kept - 1] = pending->items[i];
    }
    pending->count = kept;
}

/* Folds each entry of the older half into a later one of its kind and stream. */
static void merge_oldest(cm_pending *pending)
{
    cm_work *end = pending->items + pending->count / 2;
    for (cm_work *work = pending->items; work < end; work++) {
        cm_work *later = work + 1;
        while (later < end &&
               (later->writes != work->writes || !cm_event_follows(later->event, work->event)))
            later++;
        if (later == end)
            continue;
        cm_span hull =
            cm_span_hull(cm_grid_bounds(&later->bytes.grid), cm_grid_bounds(&work->bytes.grid));
        cm_boxes_drop(later->bytes.boxes);
        later->bytes = cm_footprint_of(hull);
        retire(work);
    }
    close_gaps(pending);
}

static bool make_room(cm_pending *pending)
{
    if (pending->capacity >= MOST_EXACT) {
        merge_oldest(pending);
        if (pending->count <= pending->capacity / 4 * 3)
            return true;
        /* Otherwise that many streams really have work on this block. */
    }
    cm_work *items =
        cm_reallocate(items_on_heap(pending), 2 * (size_t)pending->capacity * sizeof *items);
    if (items) {
        if (pending->capacity == 1)
            items[0] = pending->first;
        pending->items = items;
        pending->capacity *= 2;
    }
    return pending->count < pending->capacity;
}

/* A write has waited for all that it covers, but only for what was pending when it was ordered. */
static bool replaces(const cm_work *next, uint64_t ordered_at, const cm_work *old)
{
    bool follows = cm_event_follows(next->event, old->event) ||
                   (next->writes && old->event->number <= ordered_at);
    return follows && (next->writes || !old->writes) &&
           cm_footprint_covers(&next->bytes, &old->bytes);
}

void cm_pending_append(cm_pending *pending, const cm_footprint *bytes, bool writes, cm_event *event,
                       uint64_t ordered_at)
{
    if (bytes->grid.width == 0)
        return;
    cm_work next = {*bytes, event, writes};
    event->references++;
    cm_boxes_hold(bytes->boxes);
    for (cm_work *old = pending->items; old < pending->items + pending->count; old++)
        if (replaces(&next, ordered_at, old) || cm_event_has_passed(old->event))
            retire(old);
    close_gaps(pending);

    /* With no memory for the list, one entry stands for all work on all bytes. */
    if (pending->count == pending->capacity && !make_room(pending)) {
        cm_pending_clear(pending);
        retire(&next);
        next = (cm_work){cm_all_bytes, &cm_unknown_work, true};
        cm_event_number(&cm_unknown_work);
    }
    uint64_t stream_id = next.event->stream_id;
    pending->stream_id =
        pending->count == 0 || pending->stream_id == stream_id ? stream_id : CM_ANY_STREAM;
    pending->items[pending->count++] = next;
}

void cm_pending_inherit(cm_pending *pending, const cm_pending *from)
{
    for (const cm_work *work = from->items; work < from->items + from->count; work++) {
        const cm_work *last = pending->count > 0 ? &pending->items[pending->count - 1] : NULL;
        bool is_implied = last && cm_event_follows(last->event, work->event) &&
                          cm_footprint_covers(&last->bytes, &work->bytes);
        if (!is_implied && !cm_event_has_passed(work->event))
            cm_pending_append(pending, &work->bytes, false, work->event, 0);
    }
}

bool cm_pending_prune(cm_pending *pending)
{
    for (cm_work *work = pending->items; work < pending->items + pending->count; work++)
        if (cm_event_has_passed(work->event))
            retire(work);
    close_gaps(pending);
    return pending->count == 0;
}

void cm_pending_clear(cm_pending *pending)
{
    while (pending->count > 0)
        retire(&pending->items[--pending->count]);
}

void cm_pending_free(cm_pending *pending)
{
    cm_pending_clear(pending);
    free(items_on_heap(pending));
}

static void collect_all(cm_pending *pending, const cm_queue *queue, cm_events *out)
{
    cm_events_init(out);
    cm_lock();
    cm_pending_prune(pending);
    cm_pending_collect(pending, &cm_all_bytes, true, queue, out);
    cm_unlock();
}

cm_status cm_pending_await(cm_pending *pending, const cm_queue *queue)
{
    cm_events events;
    collect_all(pending, queue, &events);
    return cm_events_await(&events, queue);
}

cm_status cm_pending_record(cm_pending *pending, const cm_queue *queue)
{
    cm_event *event;
    cm_status status = cm_event_record(queue, &event);
    cm_lock();
    cm_event_number(event);
    cm_pending_add(pending, &cm_all_bytes, true, event, 0);
    cm_event_drop(event);
    cm_unlock();
    return status;
}

bool cm_pending_is_done(cm_pending *pending)
{
    cm_events events;
    bool is_done;
    collect_all(pending, NULL, &events);
    return cm_events_poll(&events, false, &is_done) == CM_OK && is_done;
}
