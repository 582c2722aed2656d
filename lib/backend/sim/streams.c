#include "backend/sim/streams.h"

#include "backend/sim/step.h"
#include "backend/sim/waits.h"
#include "geometry/addresses.h"

#include <stdlib.h>

enum {
    QUEUE_DEPTH = 4096 /* as on hardware, queueing more than this waits for the oldest */
};

struct CUstream_st {
    cm_span key; /* its own address, so that handles can be checked */
    cm_sim_line *line;
    uint64_t id;
    int device;
    bool capturing;
};

static cm_sim_line legacy_line = {.references = 1};
static struct CUstream_st legacy = {.line = &legacy_line, .id = 1};
static void *handles;
static uint64_t last_id = 1;

static cm_status find(cm_stream handle, cm_stream *out)
{
    *out = cm_stream_is_default(handle) ? &legacy
                                        : cm_addresses_find(&handles, cm_addresses(handle, 1));
    return *out ? CM_OK
                : cm_fail(CM_ERROR_INVALID, "%p is no live stream of the simulated device",
                          (void *)handle);
}

static cm_status create(int device, cm_stream *out)
{
    cm_stream stream = malloc(sizeof *stream);
    cm_sim_line *line = calloc(1, sizeof *line);
    if (stream && line) {
        line->references = 1;
        *stream = (struct CUstream_st){cm_addresses(stream, 1), line, ++last_id, device, false};
        if (cm_addresses_insert(&handles, &stream->key)) {
            *out = stream;
            return CM_OK;
        }
    }
    free(stream);
    free(line);
    return cm_fail(CM_ERROR_HOST_MEMORY, "out of host memory for a stream");
}

cm_status cm_sim_create_stream(int device, cm_stream *out)
{
    CM_TRY(cm_sim_step("create a stream"));
    return CM_SIM_LOCKED(create(device, out));
}

static cm_status destroy(cm_stream handle)
{
    cm_stream stream;
    CM_TRY(find(handle, &stream));
    cm_addresses_remove(&handles, &stream->key);
    cm_sim_drop(stream->line);
    free(stream);
    return CM_OK;
}

cm_status cm_sim_destroy_stream(cm_stream handle)
{
    return CM_SIM_LOCKED(destroy(handle));
}

static cm_status mark_capturing(cm_stream handle, bool capturing)
{
    cm_stream stream;
    CM_TRY(find(handle, &stream));
    stream->capturing = capturing;
    return CM_OK;
}

cm_status cm_sim_mark_capturing(cm_stream stream, bool capturing)
{
    return CM_SIM_LOCKED(mark_capturing(stream, capturing));
}

static cm_status identify(cm_stream handle, int device, cm_queue *out)
{
    cm_stream stream;
    CM_TRY(find(handle, &stream));
    *out = (cm_queue){handle, stream->id, cm_stream_is_default(handle) ? device : stream->device,
                      stream->capturing};
    return out->capturing ? cm_fail(CM_ERROR_CAPTURE, "the stream is capturing a graph") : CM_OK;
}

cm_status cm_sim_identify(cm_stream handle, int device, cm_queue *out)
{
    return CM_SIM_LOCKED(identify(handle, device, out));
}

cm_status cm_sim_confirm(const cm_queue *queue, bool *same)
{
    cm_queue now;
    CM_TRY(cm_sim_identify(queue->stream, queue->device, &now));
    *same = now.id == queue->id;
    return CM_OK;
}

/* The line on which an operation on the stream takes its place. */
static cm_status enter(cm_stream handle, cm_sim_line **out)
{
    cm_stream stream;
    CM_TRY(find(handle, &stream));
    *out = stream->line;
    return CM_OK;
}

static cm_status append(cm_stream handle, cm_sim_moment after, void (*run)(void *), void *argument,
                        size_t size)
{
    cm_sim_line *line;
    CM_TRY(enter(handle, &line));
    cm_sim_moment room = {0};
    if (line->length >= QUEUE_DEPTH)
        room = (cm_sim_moment){line, line->first->serial};
    CM_TRY(cm_sim_append(line, after, run, argument, size));
    cm_sim_await(room);
    return CM_OK;
}

cm_status cm_sim_enqueue(const cm_queue *queue, void (*run)(void *), void *argument, size_t size)
{
    CM_TRY(cm_sim_step("queue work"));
    return CM_SIM_LOCKED(append(queue->stream, (cm_sim_moment){0}, run, argument, size));
}

cm_status cm_sim_follow(cm_stream handle, cm_sim_moment when)
{
    return cm_sim_has_passed(when) ? CM_OK : append(handle, when, NULL, NULL, 0);
}

cm_status cm_sim_mark(cm_stream handle, cm_sim_moment *out)
{
    cm_sim_line *line;
    CM_TRY(enter(handle, &line));
    *out = cm_sim_end_of(line);
    return CM_OK;
}

static cm_status synchronize(cm_stream handle)
{
    cm_stream stream;
    CM_TRY(find(handle, &stream));
    cm_sim_await(cm_sim_end_of(stream->line));
    return CM_OK;
}

cm_status cm_sim_synchronize(const cm_queue *queue)
{
    CM_TRY(CM_SIM_LOCKED(synchronize(queue->stream)));
    return cm_sim_step("wait for a stream");
}

static cm_status synchronize_device(void)
{
    cm_sim_await_all();
    return CM_OK;
}

cm_status cm_sim_synchronize_device(int device)
{
    (void)device;
    CM_TRY(CM_SIM_LOCKED(synchronize_device()));
    return cm_sim_step("wait for the device");
}

void cm_sim_streams_stop(void)
{
    pthread_mutex_lock(&cm_sim_lock);
    cm_sim_await_all();
    cm_sim_await_runners();
    legacy.capturing = false;
    pthread_mutex_unlock(&cm_sim_lock);
}
