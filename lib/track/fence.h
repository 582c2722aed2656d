/* A fence is a shared, pooled event that marks a point in one stream. All waits here pause. */
#ifndef CM_TRACK_FENCE_H
#define CM_TRACK_FENCE_H

#include "backend/backend.h"

#include <stdatomic.h>

/* The id of no stream in particular. */
#define CM_ANY_STREAM UINT64_MAX

typedef struct cm_fence {
    uint64_t stream_id;
    uint64_t ticket; /* drawn after recording */
    uint64_t covers; /* the last ticket drawn before recording */
    cm_event *event; /* NULL for work whose stream is out of reach */
    union {
        _Atomic uint64_t follower; /* the last stream that was made to wait for it */
        struct cm_fence *next_idle;
    };
    atomic_int references;
    atomic_uint waits;
    int device;
    atomic_bool done;
} cm_fence;

/* Marks the work queued so far, with that many references. If no event can be had, it waits for
 * that work and gives NULL; and if that fails too, a fence of everything. */
cm_status cm_fence_record(const cm_queue *queue, int references, cm_fence **out);

/* Stands for all work that is now queued on any device. */
cm_fence *cm_fence_of_everything(int references);

static inline cm_fence *cm_fence_hold(cm_fence *fence)
{
    atomic_fetch_add_explicit(&fence->references, 1, memory_order_relaxed);
    return fence;
}

void cm_fence_drop(cm_fence *fence, int references); /* NULL is fine */

/* Whether `earlier` has certainly passed once `later` has. */
static inline bool cm_fence_follows(const cm_fence *later, const cm_fence *earlier)
{
    return later->event && later->stream_id == earlier->stream_id &&
           (later == earlier || later->covers >= earlier->ticket);
}

/* What is known without asking the back end. */
bool cm_fence_known_done(cm_fence *fence);

/* With `polled`, asking again and again makes the simulated device run the work. */
cm_status cm_fence_test(cm_fence *fence, bool polled, bool *done);
cm_status cm_fence_wait(cm_fence *fence);

cm_status cm_wait_for_everything(void);

/* Makes later work on `queue`, another stream, wait for the fence. */
cm_status cm_fence_order(cm_fence *fence, const cm_queue *queue);

/* Waits for the stream, and remembers that its fences have passed. */
cm_status cm_queue_synchronize(const cm_queue *queue);

void cm_fences_stop(void);

#endif
