#include "track/fence.h"

#include "base/error.h"
#include "base/fault.h"
#include "base/heap.h"
#include "base/mutex.h"
#include "base/pause.h"
#include "base/settings.h"
#include "base/totals.h"

#include <stdlib.h>

enum {
    SHARDS = 16,
    MOST_IDLE = 128,
    WAITS_PER_QUERY = 8, /* a query costs several waits, but one that succeeds ends them */
};

/* Streams are spread over shards by id, so that threads on separate streams share nothing.
 *
 * A stream runs in order, so one finished fence vouches for its earlier ones, which saves their
 * queries. The horizon is the last such ticket, for the stream heard of most recently. */
static struct shard {
    _Alignas(CM_CACHE_LINE) cm_mutex lock;
    _Atomic uint64_t last_ticket, horizon, horizon_stream;
    struct {
        cm_fence *first;
        size_t count;
    } idle[CM_MAX_DEVICES];
} shards[SHARDS];

/* Serves when there is no memory for another. It is shared, so it is never done. */
static cm_fence everything = {.stream_id = CM_ANY_STREAM, .ticket = UINT64_MAX};

static struct shard *shard_of(uint64_t stream_id)
{
    return &shards[stream_id % SHARDS];
}

static void raise_horizon(uint64_t stream_id, uint64_t ticket)
{
    struct shard *shard = shard_of(stream_id);
    cm_mutex_lock(&shard->lock);
    if (ticket > shard->horizon) {
        atomic_store_explicit(&shard->horizon_stream, stream_id, memory_order_relaxed);
        atomic_store_explicit(&shard->horizon, ticket, memory_order_relaxed);
    }
    cm_mutex_unlock(&shard->lock);
}

static bool is_below_horizon(const struct shard *shard, const cm_fence *fence)
{
    return shard->horizon_stream == fence->stream_id && shard->horizon >= fence->ticket;
}

bool cm_fence_known_done(cm_fence *fence)
{
    struct shard *shard = shard_of(fence->stream_id);
    if (fence->done || !is_below_horizon(shard, fence))
        return fence->done;
    cm_mutex_lock(&shard->lock); /* the two fields may have been another stream's in turn */
    bool done = is_below_horizon(shard, fence);
    cm_mutex_unlock(&shard->lock);
    return done;
}

static void note_done(cm_fence *fence)
{
    atomic_store_explicit(&fence->done, true, memory_order_release);
    raise_horizon(fence->stream_id, fence->covers);
}

static void destroy(cm_fence *fence)
{
    cm_backend->destroy_event(fence->event);
    cm_total_subtract(CM_COUNT_EVENTS, 1);
    free(fence);
}

static cm_fence *take_idle(struct shard *shard, int device)
{
    cm_mutex_lock(&shard->lock);
    cm_fence *fence = shard->idle[device].first;
    if (fence) {
        shard->idle[device].first = fence->next_idle;
        shard->idle[device].count--;
    }
    cm_mutex_unlock(&shard->lock);
    return fence;
}

/* Another shard's event is still cheaper than a new one, and keeps their number down. */
static cm_fence *take(const cm_queue *queue)
{
    cm_fence *fence = NULL;
    for (uint64_t i = 0; i < SHARDS && !fence; i++)
        fence = take_idle(shard_of(queue->id + i), queue->device);
    if (fence)
        return fence;

    fence = cm_allocate_zeroed(sizeof *fence);
    if (!fence || cm_backend->create_event(queue->device, &fence->event) != CM_OK) {
        free(fence);
        return NULL;
    }
    fence->device = queue->device;
    cm_total_add(CM_COUNT_EVENTS, 1);
    return fence;
}

/* An unfinished event may be reused: recording it again leaves earlier waits as they are. */
static void recycle(cm_fence *fence)
{
    struct shard *shard = shard_of(fence->stream_id);
    int device = fence->device;
    cm_mutex_lock(&shard->lock);
    bool kept = shard->idle[device].count < MOST_IDLE;
    if (kept) {
        fence->next_idle = shard->idle[device].first;
        shard->idle[device].first = fence;
        shard->idle[device].count++;
    }
    cm_mutex_unlock(&shard->lock);
    if (!kept)
        destroy(fence);
}

static cm_status wait_instead(const cm_queue *queue, int references, cm_fence **out)
{
    cm_status status = cm_queue_synchronize(queue);
    *out = status == CM_OK ? NULL : cm_fence_of_everything(references);
    return status;
}

cm_status cm_fence_record(const cm_queue *queue, int references, cm_fence **out)
{
    *out = NULL;
    cm_fence *fence = take(queue);
    if (!fence)
        return wait_instead(queue, references, out);

    struct shard *shard = shard_of(queue->id);
    fence->stream_id = queue->id;
    fence->covers = shard->last_ticket;
    if (cm_backend->record(queue, fence->event) != CM_OK) {
        recycle(fence);
        return wait_instead(queue, references, out);
    }
    fence->ticket = ++shard->last_ticket;
    atomic_store_explicit(&fence->references, references, memory_order_relaxed);
    atomic_store_explicit(&fence->follower, 0, memory_order_relaxed);
    atomic_store_explicit(&fence->waits, 0, memory_order_relaxed);
    atomic_store_explicit(&fence->done, false, memory_order_relaxed);
    *out = fence;
    return CM_OK;
}

cm_fence *cm_fence_of_everything(int references)
{
    cm_fence *fence = cm_fault() ? NULL : malloc(sizeof *fence); /* a cause may be noted already */
    if (!fence)
        return &everything;
    *fence = (cm_fence){.stream_id = CM_ANY_STREAM, .ticket = UINT64_MAX, .references = references};
    return fence;
}

void cm_fence_drop(cm_fence *fence, int references)
{
    if (!fence || fence == &everything ||
        atomic_fetch_sub(&fence->references, references) > references)
        return;
    if (fence->event)
        recycle(fence);
    else
        free(fence);
}

cm_status cm_fence_test(cm_fence *fence, bool polled, bool *done)
{
    *done = cm_fence_known_done(fence);
    if (*done || !fence->event)
        return CM_OK;
    CM_TRY((polled ? cm_backend->poll : cm_backend->query)(fence->event, done));
    if (*done)
        note_done(fence);
    return CM_OK;
}

cm_status cm_wait_for_everything(void)
{
    cm_status status = CM_OK;
    for (int device = 0; device < cm_backend_devices; device++)
        status = cm_first_failure(status, CM_PAUSED(cm_backend->synchronize_device(device)));
    return status;
}

cm_status cm_fence_wait(cm_fence *fence)
{
    if (cm_fence_known_done(fence))
        return CM_OK;
    CM_TRY(CM_PAUSED(fence->event ? cm_backend->synchronize_event(fence->event)
                                  : cm_wait_for_everything()));
    if (fence != &everything)
        note_done(fence);
    return CM_OK;
}

cm_status cm_fence_order(cm_fence *fence, const cm_queue *queue)
{
    if (fence->follower == queue->id) /* one fence often stands for all of a kernel's arguments */
        return CM_OK;
    bool done = false;
    if (++fence->waits % WAITS_PER_QUERY == 0) /* polled, or a seeded device would never catch up */
        CM_TRY(cm_fence_test(fence, true, &done));
    CM_TRY(done ? CM_OK : cm_backend->wait(queue, fence->event));
    atomic_store_explicit(&fence->follower, queue->id, memory_order_release);
    return CM_OK;
}

cm_status cm_queue_synchronize(const cm_queue *queue)
{
    uint64_t covered = shard_of(queue->id)->last_ticket;
    CM_TRY(CM_PAUSED(cm_backend->synchronize(queue)));
    raise_horizon(queue->id, covered);
    return CM_OK;
}

void cm_fences_stop(void)
{
    for (struct shard *shard = shards; shard < shards + SHARDS; shard++)
        for (int device = 0; device < cm_backend_devices; device++)
            for (cm_fence *fence; (fence = take_idle(shard, device));)
                destroy(fence);
}
