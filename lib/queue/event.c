/* The pool of events, what is known of their progress, and waiting for them. */
#include "queue/event.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/settings.h"
#include "base/totals.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_IDLE = 128,
    WAITS_PER_QUERY = 8, /* a query costs several waits, but one that succeeds ends them */
    STREAMS = 16
};

cm_event cm_unknown_work = {.stream_id = CM_ANY_STREAM};

static uint64_t clock_time;

static struct pool {
    cm_event *first;
    size_t count;
} idle[CM_MAX_DEVICES];

/* The numbers up to which events have passed: of a few recent streams, and of all. */
static struct progress {
    uint64_t stream_id, number;
} progress[STREAMS];
static uint64_t all_have_passed;

uint64_t cm_event_clock(void)
{
    return clock_time;
}

void cm_event_number(cm_event *event)
{
    if (event)
        event->number = ++clock_time;
}

/* An event that has not passed may be reused: recording it again leaves earlier waits alone. */
void cm_event_recycle(cm_event *event)
{
    struct pool *pool = &idle[event->device];
    event->next_idle = pool->first;
    pool->first = event;
    pool->count++;
}

static cm_event *take_idle(struct pool *pool)
{
    cm_event *event = pool->first;
    if (event) {
        pool->first = event->next_idle;
        pool->count--;
    }
    return event;
}

bool cm_event_has_passed(const cm_event *event)
{
    const struct progress *known = &progress[event->stream_id % STREAMS];
    return event->has_passed || event->number <= all_have_passed ||
           (known->stream_id == event->stream_id && event->number <= known->number);
}

static void note_progress(uint64_t stream_id, uint64_t number)
{
    struct progress *known = &progress[stream_id % STREAMS];
    if (number > known->number)
        *known = (struct progress){stream_id, number};
}

static bool grow(cm_events *events)
{
    bool is_on_heap = events->items != events->few;
    cm_awaited *items =
        cm_reallocate(is_on_heap ? events->items : NULL, 2 * events->capacity * sizeof *items);
    if (!items)
        return false;
    if (!is_on_heap)
        memcpy(items, events->few, sizeof events->few);
    events->items = items;
    events->capacity *= 2;
    return true;
}

/* Each wait is a call of the back end, so of one stream's events in a row only the last is kept. */
void cm_events_add(cm_events *events, cm_event *event, bool only_asks)
{
    cm_awaited *last = events->count > 0 ? &events->items[events->count - 1] : NULL;
    if (last && !last->only_asks && !only_asks) {
        if (cm_event_follows(last->event, event))
            return;
        if (cm_event_follows(event, last->event))
            cm_event_drop(events->items[--events->count].event);
    }
    if (events->count == events->capacity && !grow(events)) {
        events->has_overflowed |= !only_asks;
        return;
    }
    event->references++;
    events->items[events->count++] = (cm_awaited){event, only_asks};
}

static cm_event *create(int device)
{
    cm_event *event = cm_allocate_zeroed(sizeof *event);
    if (!event || cm_backend->create_event(device, &event->handle) != CM_OK) {
        free(event);
        return NULL;
    }
    cm_total_add(CM_COUNT_EVENTS, 1);
    return event;
}

static void destroy(cm_event *event)
{
    cm_backend->destroy_event(event->handle);
    cm_total_subtract(CM_COUNT_EVENTS, 1);
    free(event);
}

cm_status cm_event_record(const cm_queue *queue, cm_event **out)
{
    struct pool *pool = &idle[queue->device];
    cm_lock();
    uint64_t covers = clock_time;
    cm_event *event = take_idle(pool);
    cm_event *surplus = pool->count > MOST_IDLE ? take_idle(pool) : NULL;
    cm_unlock();

    if (surplus)
        destroy(surplus);
    event = event ? event : create(queue->device);
    if (event && cm_backend->record(queue, event->handle) == CM_OK) {
        *event = (cm_event){.stream_id = queue->id,
                            .number = UINT64_MAX,
                            .covers = covers,
                            .references = 1,
                            .handle = event->handle,
                            .device = queue->device};
        *out = event;
        return CM_OK;
    }
    if (event)
        destroy(event);
    cm_status status = cm_queue_synchronize(queue);
    *out = status == CM_OK ? NULL : &cm_unknown_work;
    return status;
}

/* What waiting for an event, or asking about it, has shown. */
typedef enum finding {
    NOTHING,
    IS_FOLLOWED,
    HAS_PASSED
} finding;

static void note_and_drop(cm_event *event, finding found, const cm_queue *queue)
{
    cm_lock();
    if (found == HAS_PASSED && event->handle) {
        event->has_passed = true;
        note_progress(event->stream_id, event->covers);
    } else if (found == IS_FOLLOWED) {
        event->follower = queue->id;
    }
    cm_event_drop(event);
    cm_unlock();
}

static cm_status ask(cm_event *event, bool hastens, finding *found)
{
    bool has_passed = false;
    if (event->handle)
        CM_TRY((hastens ? cm_backend->poll : cm_backend->query)(event->handle, &has_passed));
    *found = has_passed ? HAS_PASSED : NOTHING;
    return CM_OK;
}

static cm_status await(cm_event *event, const cm_queue *queue, finding *found)
{
    if (!event->handle || !queue) {
        CM_TRY(event->handle ? cm_backend->synchronize_event(event->handle)
                             : cm_wait_for_all_devices());
        *found = HAS_PASSED;
        return CM_OK;
    }
    if (++event->waits % WAITS_PER_QUERY == 0)
        CM_TRY(ask(event, true, found));
    if (*found == NOTHING) {
        CM_TRY(cm_backend->wait(queue, event->handle));
        *found = IS_FOLLOWED;
    }
    return CM_OK;
}

static void empty(cm_events *events)
{
    if (events->items != events->few)
        free(events->items);
    cm_events_init(events);
}

cm_status cm_events_await(cm_events *events, const cm_queue *queue)
{
    cm_status status = events->has_overflowed ? cm_wait_for_all_devices() : CM_OK;
    for (const cm_awaited *next = events->items; next < events->items + events->count; next++) {
        finding found = NOTHING;
        if (status == CM_OK)
            status = next->only_asks ? ask(next->event, false, &found)
                                     : await(next->event, queue, &found);
        note_and_drop(next->event, found, queue);
    }
    empty(events);
    return status;
}

cm_status cm_events_poll(cm_events *events, bool hastens, bool *have_passed)
{
    cm_status status = CM_OK;
    *have_passed = !events->has_overflowed;
    for (const cm_awaited *next = events->items; next < events->items + events->count; next++) {
        cm_event *event = next->event;
        finding found = NOTHING;
        if (*have_passed && !next->only_asks) {
            status = hastens && !event->handle ? await(event, NULL, &found)
                                               : ask(event, hastens, &found);
            *have_passed = found == HAS_PASSED;
        }
        note_and_drop(event, found, NULL);
    }
    empty(events);
    return status;
}

cm_status cm_queue_follow(const cm_queue *follower, const cm_queue *leader)
{
    cm_event *event;
    cm_status status = cm_event_record(leader, &event);
    if (status != CM_OK || !event)
        return status;
    if (cm_backend->wait(follower, event->handle) != CM_OK)
        status = cm_backend->synchronize_event(event->handle);
    note_and_drop(event, NOTHING, NULL);
    return status;
}

static uint64_t read_clock(void)
{
    cm_lock();
    uint64_t now = clock_time;
    cm_unlock();
    return now;
}

cm_status cm_queue_synchronize(const cm_queue *queue)
{
    uint64_t start = read_clock();
    CM_TRY(cm_backend->synchronize(queue));
    cm_lock();
    note_progress(queue->id, start);
    cm_unlock();
    return CM_OK;
}

cm_status cm_wait_for_all_devices(void)
{
    uint64_t start = read_clock();
    cm_status status = CM_OK;
    for (int device = 0; device < cm_backend_devices; device++)
        status = cm_first_failure(status, cm_backend->synchronize_device(device));
    CM_TRY(status);
    cm_lock();
    all_have_passed = cm_max(all_have_passed, start);
    cm_unlock();
    return CM_OK;
}

void cm_events_trim(void)
{
    for (struct pool *pool = idle; pool < idle + cm_backend_devices; pool++) {
        cm_lock();
        struct pool taken = *pool;
        *pool = (struct pool){0};
        cm_unlock();
        for (cm_event *event; (event = take_idle(&taken));)
            destroy(event);
    }
}
