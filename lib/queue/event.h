/* Events mark points in streams, so that other streams and the host can wait for them. They are
 * pooled and reference-counted, and all the regions that a launch used share one.
 *
 * Asking CUDA whether an event has passed costs a tenth of a launch, so what is known is kept: a
 * stream runs in order, so once an event has passed, its earlier ones have too. To tell which
 * are earlier, events are numbered by a clock that ticks under the lock. */
#ifndef CM_QUEUE_EVENT_H
#define CM_QUEUE_EVENT_H

#include "backend/backend.h"

#include <stdatomic.h>

/* The id of no stream in particular. */
#define CM_ANY_STREAM UINT64_MAX

typedef struct cm_event {
    uint64_t stream_id;
    uint64_t number; /* drawn after it was recorded; UINT64_MAX until then */
    uint64_t covers; /* the clock before it was recorded */
    long references;
    cm_backend_event *handle; /* NULL in cm_unknown_work */
    uint64_t follower;        /* the last stream that was made to wait for it */
    struct cm_event *next_idle;
    atomic_uint waits;
    unsigned later_uses; /* of its blocks, on other streams */
    int device;
    bool has_passed;
    atomic_bool is_listed; /* it is that of a step's list, which has yet to be sent */
    bool is_unknown;       /* it could not be recorded, so only a wait for all devices covers it */
    bool is_lost;          /* CUDA refused some of its listed work */
} cm_event;

#define CM_LOST_WORK                                                                               \
    "CUDA refused work that a step had put off, so what that was to write is undefined"

/* Stands for work on any stream for which no event could be recorded. */
extern __attribute__((visibility("hidden"))) cm_event cm_unknown_work;

/* Events that were collected under the lock, to be waited for without it. */
enum {
    CM_FEW_EVENTS = 8
};

typedef struct cm_awaited {
    cm_event *event;
    bool only_asks; /* whether it has passed, so that its work can be forgotten */
    bool has_passed;
    uint64_t follower; /* the stream that now waits for it, or CM_ANY_STREAM */
} cm_awaited;

typedef struct cm_events {
    size_t count, capacity;
    cm_awaited *items;   /* `few`, until there are more */
    bool has_overflowed; /* memory ran out, so all devices must be waited for */
    cm_awaited few[CM_FEW_EVENTS];
} cm_events;

static inline void cm_events_init(cm_events *events)
{
    events->count = 0;
    events->capacity = CM_FEW_EVENTS;
    events->items = events->few;
    events->has_overflowed = false;
}

static inline bool cm_events_are_empty(const cm_events *events)
{
    return events->count == 0 && !events->has_overflowed;
}

uint64_t cm_event_clock(void);

/* ---- With the lock held ---- */

/* Gives a recorded event its number, in the critical section that first puts it on record. NULL is
 * fine, and a listed one gets its number when it is sent. */
void cm_event_number(cm_event *event);

void cm_event_recycle(cm_event *event);

/* NULL is fine. */
static inline void cm_event_drop(cm_event *event)
{
    if (event && event->handle && --event->references == 0)
        cm_event_recycle(event);
}

/* Whether `earlier` has certainly passed once `later` has. */
static inline bool cm_event_follows(const cm_event *later, const cm_event *earlier)
{
    return later == earlier ||
           (later->stream_id == earlier->stream_id && later->covers >= earlier->number);
}

/* What is known without asking the back end. */
bool cm_event_has_passed(const cm_event *event);

/* Notes that a stream's events, or with CM_ANY_STREAM all, have passed up to `number`. */
void cm_events_note_progress(uint64_t stream_id, uint64_t number);

void cm_events_add(cm_events *events, cm_event *event, bool only_asks);

/* After cm_events_wait(): keeps what that has found out, and empties the list. */
void cm_events_settle(cm_events *events);

/* ---- Without it ---- */

/* An unused event, or NULL. The second makes it a new one with one reference, but records nothing.
 */
cm_event *cm_event_take(const cm_queue *queue);
cm_event *cm_event_reset(cm_event *event, const cm_queue *queue, uint64_t covers);
void cm_event_destroy(cm_event *event);

/* Destroys the events that nothing uses. */
void cm_events_trim(void);

/* ---- Also without it, in waits.c ---- */

/* Marks the work queued or listed so far, and gives a reference. If no event can be had, it waits
 * for that work and gives NULL; and if that fails too, cm_unknown_work. */
cm_status cm_event_record(const cm_queue *queue, cm_event **out);

/* Makes later work on `queue` wait for all the events, or blocks if that is NULL. The first is for
 * a caller that takes the lock next anyway. The second, like cm_events_poll(), settles them itself.
 */
cm_status cm_events_wait(cm_events *events, const cm_queue *queue);
cm_status cm_events_await(cm_events *events, const cm_queue *queue);

/* Tells whether all have passed. If it `hastens`, as a caller's own test must, the simulated device
 * makes progress, and unknown work is waited for. */
cm_status cm_events_poll(cm_events *events, bool hastens, bool *have_passed);

/* Puts later work on `follower` behind what is on `leader` now. */
cm_status cm_queue_follow(const cm_queue *follower, const cm_queue *leader);

/* Both wait, and remember which events have passed. */
cm_status cm_queue_synchronize(const cm_queue *queue);
cm_status cm_wait_for_all_devices(void);

cm_status cm_wait_for_device(int device);

#endif
