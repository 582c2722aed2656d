#include "track/fence.h"

#include "base/error.h"
#include "base/fault.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "base/totals.h"

#include <stdlib.h>

enum {
    MOST_IDLE = 1024,
    HORIZONS = 64,
    WAITS_PER_QUERY = 8, /* a query costs several waits, but one that succeeds ends them */
};

static struct pool {
    cm_mutex lock;
    cm_fence *idle;
    size_t count;
} pools[CM_MAX_DEVICES];

/* Streams run in order, so one finished fence vouches for the earlier ones of its stream, which
 * saves their queries. A horizon is the last such ticket, for the streams heard of most recently.
 */
static struct horizon {
    _Atomic uint64_t stream_id, ticket;
} horizons[HORIZONS];
static cm_mutex horizon_lock;
static _Atomic uint64_t last_ticket;

static cm_fence everything = {.stream_id = UINT64_MAX, .ticket = UINT64_MAX, .references = 1};

static void raise_horizon(uint64_t stream_id, uint64_t ticket)
{
    struct horizon *horizon = &horizons[stream_id % HORIZONS];
    cm_mutex_lock(&horizon_lock);
    if (ticket > horizon->ticket) {
        horizon->stream_id = stream_id;
        horizon->ticket = ticket;
    }
    cm_mutex_unlock(&horizon_lock);
}

bool cm_fence_known_done(cm_fence *fence)
{
    if (fence->done)
        return true;
    const struct horizon *horizon = &horizons[fence->stream_id % HORIZONS];
    if (horizon->stream_id != fence->stream_id || horizon->ticket < fence->ticket)
        return false;
    cm_mutex_lock(&horizon_lock);
    bool done = horizon->stream_id == fence->stream_id && horizon->ticket >= fence->ticket;
    cm_mutex_unlock(&horizon_lock);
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

static cm_fence *take_idle(int device)
{
    struct pool *pool = &pools[device];
    cm_mutex_lock(&pool->lock);
    cm_fence *fence = pool->idle;
    if (fence) {
        pool->idle = fence->next_idle;
        pool->count--;
    }
    cm_mutex_unlock(&pool->lock);
    return fence;
}

static cm_fence *create(int device)
{
    cm_fence *fence = cm_allocate_zeroed(sizeof *fence);
    if (!fence || cm_backend->create_event(device, &fence->event) != CM_OK) {
        free(fence);
        return NULL;
    }
    fence->device = device;
    cm_total_add(CM_COUNT_EVENTS, 1);
    return fence;
}

/* An unfinished event may be reused: recording it again leaves earlier waits as they are. */
static void recycle(cm_fence *fence)
{
    struct pool *pool = &pools[fence->device];
    cm_mutex_lock(&pool->lock);
    bool kept = pool->count < MOST_IDLE;
    if (kept) {
        fence->next_idle = pool->idle;
        pool->idle = fence;
        pool->count++;
    }
    cm_mutex_unlock(&pool->lock);
    if (!kept)
        destroy(fence);
}

cm_status cm_fence_record(const cm_queue *queue, cm_fence **out)
{
    *out = NULL;
    cm_fence *fence = take_idle(queue->device);
    if (!fence && !(fence = create(queue->device)))
        return cm_queue_synchronize(queue);

    fence->covers = last_ticket;
    if (cm_backend->record(queue, fence->event) != CM_OK) {
        recycle(fence);
        return cm_queue_synchronize(queue);
    }
    fence->ticket = ++last_ticket;
    fence->stream_id = queue->id;
    atomic_store_explicit(&fence->references, 1, memory_order_relaxed);
    atomic_store_explicit(&fence->waits, 0, memory_order_relaxed);
    atomic_store_explicit(&fence->done, false, memory_order_relaxed);
    *out = fence;
    return CM_OK;
}

cm_fence *cm_fence_of_everything(void)
{
    return cm_fence_hold(&everything);
}

void cm_fence_drop(cm_fence *fence)
{
    if (fence && --fence->references == 0)
        recycle(fence);
}

cm_status cm_fence_test(cm_fence *fence, bool *done)
{
    *done = cm_fence_known_done(fence);
    if (*done || fence == &everything)
        return CM_OK;
    CM_TRY(cm_backend->query(fence->event, done));
    if (*done)
        note_done(fence);
    return CM_OK;
}

cm_status cm_fence_wait(cm_fence *fence)
{
    if (fence == &everything)
        return cm_devices_synchronize();
    if (!cm_fence_known_done(fence)) {
        CM_TRY(cm_backend->synchronize_event(fence->event));
        note_done(fence);
    }
    return CM_OK;
}

cm_status cm_fence_order(cm_fence *fence, const cm_queue *queue)
{
    bool done = false;
    if (++fence->waits % WAITS_PER_QUERY == 0)
        CM_TRY(cm_fence_test(fence, &done));
    return done ? CM_OK : cm_backend->wait(queue, fence->event);
}

cm_status cm_queue_synchronize(const cm_queue *queue)
{
    uint64_t covered = last_ticket;
    CM_TRY(cm_backend->synchronize(queue));
    raise_horizon(queue->id, covered);
    return CM_OK;
}

cm_status cm_devices_synchronize(void)
{
    cm_status status = CM_OK;
    for (int device = 0; device < cm_backend_devices; device++)
        status = cm_first_failure(status, cm_backend->synchronize_device(device));
    return status;
}

void cm_fences_stop(void)
{
    for (int device = 0; device < cm_backend_devices; device++)
        for (cm_fence *fence; (fence = take_idle(device));)
            destroy(fence);
}
