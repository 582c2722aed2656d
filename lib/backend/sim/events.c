#include "backend/sim/events.h"

#include "backend/sim/step.h"
#include "backend/sim/streams.h"
#include "backend/sim/waits.h"
#include "base/heap.h"

#include <stdlib.h>

enum {
    POLLS_TO_FINISH = 16 /* a caller that keeps polling must get an answer */
};

struct cm_event {
    cm_sim_moment recorded;
    int device;
    unsigned polls;
};

cm_status cm_sim_create_event(int device, cm_event **out)
{
    *out = cm_allocate_zeroed(sizeof **out);
    if (!*out)
        return CM_ERROR_HOST_MEMORY;
    (*out)->device = device;
    return CM_OK;
}

void cm_sim_destroy_event(cm_event *event)
{
    pthread_mutex_lock(&cm_sim_lock);
    cm_sim_drop(event->recorded.line);
    pthread_mutex_unlock(&cm_sim_lock);
    free(event);
}

static cm_status record(cm_stream stream, cm_event *event)
{
    cm_sim_moment end;
    CM_TRY(cm_sim_mark(stream, &end));
    cm_sim_drop(event->recorded.line);
    event->recorded = cm_sim_hold(end);
    event->polls = 0;
    return CM_OK;
}

cm_status cm_sim_record(const cm_queue *queue, cm_event *event)
{
    CM_TRY(cm_sim_step("record an event"));
    if (event->device != queue->device)
        return cm_fail(CM_ERROR_DEVICE, "an event of device %d was recorded on device %d",
                       event->device, queue->device);
    return CM_SIM_LOCKED(record(queue->stream, event));
}

cm_status cm_sim_wait(const cm_queue *queue, cm_event *event)
{
    CM_TRY(cm_sim_step("make a stream wait"));
    return CM_SIM_LOCKED(cm_sim_follow(queue->stream, event->recorded));
}

cm_status cm_sim_synchronize_event(cm_event *event)
{
    pthread_mutex_lock(&cm_sim_lock);
    cm_sim_await(event->recorded);
    pthread_mutex_unlock(&cm_sim_lock);
    return cm_sim_step("wait for an event");
}

static cm_status ask(cm_event *event, bool polling, bool *done)
{
    CM_TRY(cm_sim_step("query an event"));
    pthread_mutex_lock(&cm_sim_lock);
    if (polling && ++event->polls >= POLLS_TO_FINISH)
        cm_sim_hasten(event->recorded);
    *done = cm_sim_has_passed(event->recorded);
    pthread_mutex_unlock(&cm_sim_lock);
    return CM_OK;
}

cm_status cm_sim_query(cm_event *event, bool *done)
{
    return ask(event, false, done);
}

cm_status cm_sim_poll(cm_event *event, bool *done)
{
    return ask(event, true, done);
}
