/* Which queued work still touches which bytes of one block. The owner's lock guards it. */
#ifndef CM_TRACK_USES_H
#define CM_TRACK_USES_H

#include "track/awaited.h"
#include "track/stamp.h"

typedef struct cm_use {
    cm_grid bytes;
    cm_fence *fence;
    bool writes;
} cm_use;

typedef struct cm_uses {
    cm_use *items;      /* oldest first */
    uint64_t stream_id; /* that of all uses, or CM_ANY_STREAM */
    uint32_t count, capacity;
    uint32_t additions; /* shows that the list changed during a pause */
} cm_uses;

static const cm_grid cm_all_bytes = {0, SIZE_MAX, 1, 0, 1, 0};

/* Whether work on `queue`, or on the host if that is NULL, follows all uses as it is. */
static inline bool cm_uses_precede(const cm_uses *uses, const cm_queue *queue)
{
    return uses->count == 0 || (queue && uses->stream_id == queue->id);
}

/* Puts a use of `bytes` behind the earlier ones that it conflicts with: on `queue`, or by blocking
 * if that is NULL. */
cm_status cm_uses_order(cm_uses *uses, const cm_grid *bytes, bool writes, const cm_queue *queue);

/* Collects what blocking would wait for. False if memory ran out before it had all. */
bool cm_uses_collect(const cm_uses *uses, const cm_grid *bytes, bool writes, cm_awaited *awaited);

/* Records a use that was ordered. If memory runs out, it waits for the use instead. */
cm_status cm_uses_add(cm_uses *uses, const cm_grid *bytes, bool writes, cm_stamp *stamp);

/* The short way to the same, for a use that repeats the last one on the stamp's stream. */
static inline bool cm_uses_renew(cm_uses *uses, const cm_grid *bytes, bool writes, cm_stamp *stamp)
{
    if (uses->count == 0 || uses->stream_id != stamp->stream_id)
        return false;
    cm_use *last = &uses->items[uses->count - 1];
    if (last->writes != writes || (last->bytes.rows | bytes->rows) != 1 ||
        last->bytes.offset != bytes->offset || last->bytes.width != bytes->width)
        return false;
    cm_stamp_give_up(stamp, last->fence);
    last->fence = stamp->fence;
    stamp->taken++;
    return true;
}

/* Records the work queued so far as a write. */
cm_status cm_uses_record(cm_uses *uses, const cm_grid *bytes, const cm_queue *queue);

/* Asks the back end whether all have finished, and retires those that have. It never blocks. */
bool cm_uses_are_done(cm_uses *uses);

/* Retires the uses that are known to have finished, and tells whether none is left. */
bool cm_uses_prune(cm_uses *uses);

/* There is always room for one use. Clearing and freeing do not wait. */
cm_status cm_uses_init(cm_uses *uses);
void cm_uses_clear(cm_uses *uses);
void cm_uses_free(cm_uses *uses);

#endif
