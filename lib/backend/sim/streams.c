/* Simulated streams and events. With a seed, work runs as late as the rules allow, and only if
 * something waits for it. Work runs on the thread that waits, under the one lock. */
#include "backend/sim/streams.h"

#include "backend/sim/step.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/settings.h"
#include "geometry/addresses.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUEUE_DEPTH = 4096,  /* as on hardware, queueing more than this waits for the oldest */
    POLLS_TO_FINISH = 16 /* a caller that keeps polling must get an answer */
};

/* The moment when a stream has run `position` tasks. */
typedef struct moment {
    cm_stream stream; /* NULL: long ago */
    uint64_t position;
} moment;

typedef struct task {
    struct task *next;
    moment after;
    void (*run)(void *);
    max_align_t argument[];
} task;

struct CUstream_st {
    cm_span addresses; /* its own, so that handles can be checked */
    cm_link link;
    uint64_t id, queued, finished;
    task *first, *last;
    int device, references;
    bool capturing;
};

struct cm_event {
    moment recorded;
    int device, polls;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUstream_st default_stream = {.id = 1, .references = 1};
static void *handles;
static cm_link busy_streams; /* each holds a reference */
static uint64_t last_id = 1;
static unsigned seed;

void cm_sim_streams_start(void)
{
    uint64_t setting = cm_settings[CM_SETTING_SIM_SEED];
    seed = (unsigned)(setting ^ setting >> 32);
    default_stream.capturing = false;
}

/* NULL, cudaStreamLegacy and cudaStreamPerThread are all one stream here. */
static cm_stream stream_of(cm_stream handle)
{
    return cm_stream_is_default(handle) ? &default_stream : handle;
}

static void drop(cm_stream stream)
{
    if (stream && --stream->references == 0)
        free(stream);
}

static moment hold(moment when)
{
    if (when.stream)
        when.stream->references++;
    return when;
}

static bool has_passed(moment when)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow the reference counts */
    return !when.stream || when.stream->finished >= when.position;
}

static void run_first(cm_stream stream)
{
    task *first = stream->first;
    if (first->run)
        first->run(first->argument);
    stream->first = first->next;
    stream->finished++;
    if (!stream->first) {
        cm_list_remove(&stream->link);
        stream->references--;
    }
    drop(first->after.stream);
    free(first);
}

static void run_until(moment when)
{
    cm_stream stream = hold(when).stream;
    while (!has_passed(when) && stream->first) {
        const task *first = stream->first;
        const task *second = when.position > stream->finished + 1 ? first->next : NULL;
        if (!has_passed(first->after))
            run_until(first->after);
        else if (second && !has_passed(second->after) && rand_r(&seed) % 2)
            run_until(second->after); /* it may come before the first task or after it */
        else
            run_first(stream);
    }
    drop(stream);
}

static void finish(cm_stream stream)
{
    run_until((moment){stream, stream->queued});
}

void cm_sim_drain(void)
{
    pthread_mutex_lock(&lock);
    while (cm_list_first(&busy_streams)) {
        cm_link *next = rand_r(&seed) % 2 ? busy_streams.next : busy_streams.previous;
        finish(CM_OWNER(next, struct CUstream_st, link));
    }
    pthread_mutex_unlock(&lock);
}

static void append(cm_stream stream, moment after, void (*run)(void *), void *argument, size_t size)
{
    task *added = cm_settings[CM_SETTING_SIM_SEED] ? malloc(sizeof *added + size) : NULL;
    if (!added) {
        run_until(after);
        finish(stream);
        if (run)
            run(argument);
        return;
    }
    *added = (task){NULL, hold(after), run};
    if (run)
        memcpy(added->argument, argument, size);
    if (stream->first) {
        stream->last->next = added;
    } else {
        stream->first = added;
        stream->references++;
        cm_list_append(&busy_streams, &stream->link);
    }
    stream->last = added;
    if (++stream->queued - stream->finished > QUEUE_DEPTH)
        run_until((moment){stream, stream->finished + 1});
}

cm_status cm_sim_enqueue(const cm_queue *queue, void (*run)(void *), void *argument, size_t size)
{
    CM_TRY(cm_sim_step("queue work"));
    pthread_mutex_lock(&lock);
    append(stream_of(queue->stream), (moment){0}, run, argument, size);
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

cm_status cm_sim_create_stream(int device, cm_stream *out)
{
    CM_TRY(cm_sim_step("create a stream"));
    cm_stream stream = malloc(sizeof *stream);
    if (!stream)
        return cm_fail(CM_ERROR_HOST_MEMORY, "out of host memory for a stream");
    pthread_mutex_lock(&lock);
    *stream = (struct CUstream_st){
        .addresses = cm_addresses(stream, 1), .id = ++last_id, .device = device, .references = 1};
    bool inserted = cm_addresses_insert(&handles, &stream->addresses);
    pthread_mutex_unlock(&lock);
    if (!inserted) {
        free(stream);
        return cm_fail(CM_ERROR_HOST_MEMORY, "out of host memory for a stream");
    }
    *out = stream;
    return CM_OK;
}

/* Takes the lock, unless the handle is no stream. */
static cm_status lock_stream(cm_stream handle)
{
    pthread_mutex_lock(&lock);
    if (stream_of(handle) == &default_stream ||
        cm_addresses_find(&handles, cm_addresses(handle, 1)))
        return CM_OK;
    pthread_mutex_unlock(&lock);
    return cm_fail(CM_ERROR_INVALID, "%p is no live stream of the simulated device",
                   (void *)handle);
}

cm_status cm_sim_destroy_stream(cm_stream stream)
{
    CM_TRY(lock_stream(stream));
    cm_addresses_remove(&handles, &stream->addresses);
    drop(stream);
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

cm_status cm_sim_mark_capturing(cm_stream stream, bool capturing)
{
    CM_TRY(lock_stream(stream));
    stream_of(stream)->capturing = capturing;
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

cm_status cm_sim_identify(cm_stream stream, int device, cm_queue *out)
{
    CM_TRY(lock_stream(stream));
    cm_stream found = stream_of(stream);
    *out = (cm_queue){stream, found->id, found == &default_stream ? device : found->device,
                      found->capturing};
    pthread_mutex_unlock(&lock);
    return out->capturing ? cm_fail(CM_ERROR_CAPTURE, "the stream is capturing a graph") : CM_OK;
}

cm_status cm_sim_synchronize(const cm_queue *queue)
{
    pthread_mutex_lock(&lock);
    finish(stream_of(queue->stream));
    pthread_mutex_unlock(&lock);
    return cm_sim_step("wait for a stream");
}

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
    pthread_mutex_lock(&lock);
    drop(event->recorded.stream);
    pthread_mutex_unlock(&lock);
    free(event);
}

cm_status cm_sim_record(const cm_queue *queue, cm_event *event)
{
    CM_TRY(cm_sim_step("record an event"));
    if (event->device != queue->device)
        return cm_fail(CM_ERROR_DEVICE, "an event of device %d was recorded on device %d",
                       event->device, queue->device);
    pthread_mutex_lock(&lock);
    cm_stream stream = stream_of(queue->stream);
    drop(event->recorded.stream);
    event->recorded = hold((moment){stream, stream->queued});
    event->polls = 0;
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

cm_status cm_sim_wait(const cm_queue *queue, cm_event *event)
{
    CM_TRY(cm_sim_step("make a stream wait"));
    pthread_mutex_lock(&lock);
    if (!has_passed(event->recorded))
        append(stream_of(queue->stream), event->recorded, NULL, NULL, 0);
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

cm_status cm_sim_synchronize_event(cm_event *event)
{
    pthread_mutex_lock(&lock);
    run_until(event->recorded);
    pthread_mutex_unlock(&lock);
    return cm_sim_step("wait for an event");
}

cm_status cm_sim_query(cm_event *event, bool *done)
{
    CM_TRY(cm_sim_step("query an event"));
    pthread_mutex_lock(&lock);
    *done = has_passed(event->recorded);
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

cm_status cm_sim_poll(cm_event *event, bool *done)
{
    CM_TRY(cm_sim_step("query an event"));
    pthread_mutex_lock(&lock);
    if (!has_passed(event->recorded) && ++event->polls >= POLLS_TO_FINISH)
        run_until(event->recorded);
    *done = has_passed(event->recorded);
    pthread_mutex_unlock(&lock);
    return CM_OK;
}
