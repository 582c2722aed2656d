/* Pending work: which queued kernels and copies still touch which bytes of one block of memory.
 *
 * New work is first *ordered* behind the pending work that it conflicts with, and once it is queued
 * it is added here with its event. Two pieces of work conflict if their bytes overlap and one of
 * them writes. */
#ifndef CM_QUEUE_PENDING_H
#define CM_QUEUE_PENDING_H

#include "geometry/boxes.h"
#include "queue/event.h"

typedef struct cm_work {
    cm_footprint bytes;
    cm_event *event;
    bool writes;
} cm_work;

typedef struct cm_pending {
    cm_work *items;     /* oldest first */
    uint64_t stream_id; /* that of all of them, or CM_ANY_STREAM */
    uint32_t count, capacity;
    cm_work first; /* the room for `items`, until there are more */
} cm_pending;

/* It must not be moved afterwards. */
void cm_pending_init(cm_pending *pending);

/* ---- With the lock held ---- */

/* Whether work on `queue`, or on the host if that is NULL, follows all of it without a wait. */
static inline bool cm_pending_precedes(const cm_pending *pending, const cm_queue *queue)
{
    return pending->count == 0 || (queue && pending->stream_id == queue->id);
}

/* Collects the events that new work on `queue`, or on the host, must wait for. */
void cm_pending_collect(const cm_pending *pending, const cm_footprint *bytes, bool writes,
                        const cm_queue *queue, cm_events *out);

/* The latest event among `latest`, which may be NULL, and those of other streams than `queue`'s. */
cm_event *cm_pending_latest_elsewhere(const cm_pending *pending, const cm_queue *queue,
                                      cm_event *latest);

/* Collects the events that would show it to have finished, only to be asked about. */
void cm_pending_collect_queries(const cm_pending *pending, cm_events *out);

void cm_pending_append(cm_pending *pending, const cm_footprint *bytes, bool writes, cm_event *event,
                       uint64_t ordered_at);

/* Adds work that was ordered when the events' clock showed `ordered_at`. The event is numbered, or
 * NULL if the work has finished. A time step mostly repeats one of the last two entries, which is
 * then renewed. */
static inline void cm_pending_add(cm_pending *pending, const cm_footprint *bytes, bool writes,
                                  cm_event *event, uint64_t ordered_at)
{
    if (!event)
        return;
    /* Only appending retires another stream's entry. */
    uint32_t depth = pending->stream_id == event->stream_id ? 2 : 1;
    for (uint32_t back = 1; back <= depth && back <= pending->count; back++) {
        cm_work *work = &pending->items[pending->count - back];
        if (!cm_footprint_repeats(&work->bytes, bytes))
            continue;
        if (work->event == event && work->writes) /* a step's list has one for many kernels */
            return;
        if (work->writes != writes || !cm_event_follows(event, work->event))
            break;
        event->references++;
        cm_event_drop(work->event);
        work->event = event;
        return;
    }
    cm_pending_append(pending, bytes, writes, event, ordered_at);
}

/* Adds the unfinished work of `from`, as reads. */
void cm_pending_inherit(cm_pending *pending, const cm_pending *from);

/* Forgets the work that is known to have finished, and tells whether none is left. */
bool cm_pending_prune(cm_pending *pending);

/* Neither waits. */
void cm_pending_clear(cm_pending *pending);
void cm_pending_free(cm_pending *pending);

/* ---- Without it. These are for a block that the caller has to itself, and for all its bytes. ----
 */

/* Orders a write on `queue`, or blocks if that is NULL. */
cm_status cm_pending_await(cm_pending *pending, const cm_queue *queue);

/* Adds the work queued so far as a write. */
cm_status cm_pending_record(cm_pending *pending, const cm_queue *queue);

/* Asks the back end whether all has finished. It never blocks. */
bool cm_pending_is_done(cm_pending *pending);

#endif
