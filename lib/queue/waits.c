/* Recording events and waiting for them. Either may first have to send a step's list. */
#include "base/error.h"
#include "base/lock.h"
#include "queue/event.h"
#include "queue/step_list.h"

enum {
    WAITS_PER_QUERY = 8 /* a query costs several waits, but one that succeeds ends them */
};

cm_status cm_event_record(const cm_queue *queue, cm_event **out)
{
    if (queue->joins && (*out = cm_step_list_mark()))
        return CM_OK;
    cm_flush(queue, CM_CUT_OTHER_WORK);
    uint64_t covers = cm_event_clock();
    cm_event *event = cm_event_take(queue);
    if (event && cm_backend->record(queue, event->handle) == CM_OK) {
        *out = cm_event_reset(event, queue, covers);
        return CM_OK;
    }
    if (event)
        cm_event_destroy(event);
    cm_status status = cm_queue_synchronize(queue);
    *out = status == CM_OK ? NULL : &cm_unknown_work;
    return status;
}

static cm_status settle_after(cm_events *events, cm_status status)
{
    if (cm_events_are_empty(events))
        return status;
    cm_lock();
    cm_events_settle(events);
    cm_unlock();
    return status;
}

static cm_status ask(cm_awaited *awaited, bool hastens)
{
    const cm_event *event = awaited->event;
    bool has_passed = false;
    if (!event->is_listed && !event->is_unknown)
        CM_TRY((hastens ? cm_backend->poll : cm_backend->query)(event->handle, &has_passed));
    awaited->has_passed = has_passed;
    return CM_OK;
}

static void send_list_of(const cm_event *event, cm_cut why)
{
    if (event->is_listed)
        cm_step_list_send(event->stream_id, why);
}

/* A stream's listed work goes first, or it would wait too. */
static cm_status wait_for(cm_awaited *awaited, const cm_queue *queue)
{
    cm_event *event = awaited->event;
    if (queue)
        cm_flush(queue, CM_CUT_STREAM_WAIT);
    else
        cm_flush_before_wait(NULL);
    send_list_of(event, queue ? CM_CUT_STREAM_WAIT : CM_CUT_HOST_WAIT);
    if (event->is_lost)
        return cm_fail(CM_ERROR_DEVICE, CM_LOST_WORK);
    if (event->is_unknown || !queue) {
        CM_TRY(event->is_unknown ? cm_wait_for_all_devices()
                                 : cm_backend->synchronize_event(event->handle));
        awaited->has_passed = true;
        return CM_OK;
    }
    if (++event->waits % WAITS_PER_QUERY == 0)
        CM_TRY(ask(awaited, true));
    CM_TRY(awaited->has_passed ? CM_OK : cm_backend->wait(queue, event->handle));
    awaited->follower = queue->id;
    return CM_OK;
}

cm_status cm_events_wait(cm_events *events, const cm_queue *queue)
{
    CM_TRY(events->has_overflowed ? cm_wait_for_all_devices() : CM_OK);
    for (cm_awaited *next = events->items; next < events->items + events->count; next++) {
        if (next->only_asks)
            (void)ask(next, false); /* nothing depends on the answer */
        else
            CM_TRY(wait_for(next, queue));
    }
    return CM_OK;
}

cm_status cm_events_await(cm_events *events, const cm_queue *queue)
{
    return settle_after(events, cm_events_wait(events, queue));
}

cm_status cm_events_poll(cm_events *events, bool hastens, bool *have_passed)
{
    cm_status status = CM_OK;
    *have_passed = !events->has_overflowed;
    for (cm_awaited *next = events->items; *have_passed && next < events->items + events->count;
         next++) {
        if (next->only_asks)
            continue;
        if (hastens)
            send_list_of(next->event, CM_CUT_HOST_WAIT);
        status = hastens && next->event->is_unknown ? wait_for(next, NULL) : ask(next, hastens);
        *have_passed = next->has_passed;
    }
    return settle_after(events, status);
}

cm_status cm_queue_follow(const cm_queue *follower, const cm_queue *leader)
{
    cm_event *event;
    cm_flush(follower, CM_CUT_STREAM_WAIT);
    cm_flush(leader, CM_CUT_STREAM_WAIT); /* so the event is no list's */
    cm_status status = cm_event_record(leader, &event);
    if (status != CM_OK || !event)
        return status;
    if (cm_backend->wait(follower, event->handle) != CM_OK)
        status = cm_backend->synchronize_event(event->handle);
    cm_lock();
    cm_event_drop(event);
    cm_unlock();
    return status;
}

cm_status cm_queue_synchronize(const cm_queue *queue)
{
    if (queue->capturing)
        return cm_fail(CM_ERROR_CAPTURE,
                       "the call would have to wait for the stream, which is capturing a graph");
    cm_flush_before_wait(queue);
    uint64_t start = cm_event_clock();
    CM_TRY(cm_backend->synchronize(queue));
    cm_lock();
    cm_events_note_progress(queue->id, start);
    cm_unlock();
    return CM_OK;
}

cm_status cm_wait_for_all_devices(void)
{
    cm_flush_all(CM_CUT_HOST_WAIT);
    uint64_t start = cm_event_clock();
    cm_status status = CM_OK;
    for (int device = 0; device < cm_backend_devices; device++)
        status = cm_first_failure(status, cm_backend->synchronize_device(device));
    CM_TRY(status);
    cm_lock();
    cm_events_note_progress(CM_ANY_STREAM, start);
    cm_unlock();
    return CM_OK;
}

cm_status cm_wait_for_device(int device)
{
    cm_flush_all(CM_CUT_HOST_WAIT);
    return cm_backend->synchronize_device(device);
}
