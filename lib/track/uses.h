/* Which queued work still touches which bytes of one block. The owner's lock guards it. */
#ifndef CM_TRACK_USES_H
#define CM_TRACK_USES_H

#include "geometry/boxes.h"
#include "track/awaited.h"
#include "track/stamp.h"

typedef struct cm_use {
    cm_grid bytes;
    cm_fence *fence;
    uintptr_t manner; /* one word, so that a use fills just a cache line */
} cm_use;

/* Unless `boxes` is NULL, a use touches just these of its bytes. */
static inline uintptr_t cm_use_manner(const cm_boxes *boxes, bool writes)
{
    return (uintptr_t)boxes | writes;
}

static inline bool cm_use_writes(const cm_use *use)
{
    return use->manner & 1;
}

static inline cm_boxes *cm_use_boxes(const cm_use *use)
{
    return (cm_boxes *)(use->manner & ~(uintptr_t)1);
}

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
cm_status cm_uses_order_boxes(cm_uses *uses, const cm_grid *bytes, cm_boxes *boxes, bool writes,
                              const cm_queue *queue);

static inline cm_status cm_uses_order(cm_uses *uses, const cm_grid *bytes, bool writes,
                                      const cm_queue *queue)
{
    return cm_uses_order_boxes(uses, bytes, NULL, writes, queue);
}

/* Collects what blocking would wait for. False if memory ran out before it had all. */
bool cm_uses_collect(const cm_uses *uses, const cm_grid *bytes, bool writes, cm_awaited *awaited);

/* Records a use that was ordered. If memory runs out, it waits for the use instead. */
cm_status cm_uses_add_boxes(cm_uses *uses, const cm_grid *bytes, cm_boxes *boxes, bool writes,
                            cm_stamp *stamp);

static inline cm_status cm_uses_add(cm_uses *uses, const cm_grid *bytes, bool writes,
                                    cm_stamp *stamp)
{
    return cm_uses_add_boxes(uses, bytes, NULL, writes, stamp);
}

/* The short way to the same, for a use that repeats the last one on the stamp's stream. */
static inline bool cm_uses_renew_boxes(cm_uses *uses, const cm_grid *bytes, const cm_boxes *boxes,
                                       bool writes, cm_stamp *stamp)
{
    if (uses->count == 0 || uses->stream_id != stamp->stream_id)
        return false;
    cm_use *last = &uses->items[uses->count - 1];
    if (last->manner != cm_use_manner(boxes, writes) || (last->bytes.rows | bytes->rows) != 1 ||
        last->bytes.offset != bytes->offset || last->bytes.width != bytes->width)
        return false;
    cm_stamp_give_up(stamp, last->fence);
    last->fence = stamp->fence;
    stamp->taken++;
    return true;
}

static inline bool cm_uses_renew(cm_uses *uses, const cm_grid *bytes, bool writes, cm_stamp *stamp)
{
    return cm_uses_renew_boxes(uses, bytes, NULL, writes, stamp);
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
