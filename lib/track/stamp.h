/* A stamp puts one fence on many uses. It counts the references that they take, and those that
 * the uses they replace give up, so that a call pays for a few atomic operations and not for two
 * for each buffer. */
#ifndef CM_TRACK_STAMP_H
#define CM_TRACK_STAMP_H

#include "track/fence.h"

typedef struct cm_stamp {
    cm_fence *fence;    /* NULL if the work has finished */
    uint64_t stream_id; /* of a fence that may renew uses, or 0 */
    cm_fence *replaced;
    int taken, given_up;
} cm_stamp;

/* More than a stamp can take; it returns the rest. */
#define CM_STAMP_REFERENCES (1 << 28)

/* cm_stamp_end() must follow, whatever the status. */
static inline cm_status cm_stamp_begin(cm_stamp *stamp, const cm_queue *queue)
{
    *stamp = (cm_stamp){0};
    cm_status status = cm_fence_record(queue, CM_STAMP_REFERENCES, &stamp->fence);
    stamp->stream_id = stamp->fence && status == CM_OK ? queue->id : 0;
    return status;
}

static inline cm_stamp cm_stamp_of_everything(void)
{
    return (cm_stamp){.fence = cm_fence_of_everything(CM_STAMP_REFERENCES)};
}

/* cm_stamp_begin() for a stream that was identified earlier. If it has since been replaced, has
 * begun to capture or is another thread's, the stamp stands for everything. */
static inline cm_status cm_stamp_begin_if_reachable(cm_stamp *stamp, const cm_queue *queue,
                                                    bool *reachable)
{
    cm_status status = cm_backend->confirm(queue, reachable);
    *reachable = status == CM_OK && *reachable;
    if (*reachable)
        return cm_stamp_begin(stamp, queue);
    *stamp = cm_stamp_of_everything();
    return status;
}

static inline void cm_stamp_give_up(cm_stamp *stamp, cm_fence *fence)
{
    if (fence != stamp->replaced) {
        if (stamp->replaced)
            cm_fence_drop(stamp->replaced, stamp->given_up);
        stamp->replaced = fence;
        stamp->given_up = 0;
    }
    stamp->given_up++;
}

static inline void cm_stamp_end(cm_stamp *stamp)
{
    cm_stamp_give_up(stamp, NULL);
    if (stamp->fence)
        cm_fence_drop(stamp->fence, CM_STAMP_REFERENCES - stamp->taken);
}

#endif
