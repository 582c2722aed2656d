/* Which queued work still touches which bytes of one block. The owner's lock guards it. */
#ifndef CM_TRACK_USES_H
#define CM_TRACK_USES_H

#include "track/fence.h"

typedef struct cm_use {
    cm_grid bytes;
    cm_fence *fence;
    bool writes;
} cm_use;

typedef struct cm_uses {
    cm_use *items; /* oldest first */
    uint32_t count, capacity;
} cm_uses;

static const cm_grid cm_all_bytes = {0, SIZE_MAX, 1, 0, 1, 0};

/* Puts a use of `bytes` behind the earlier ones that it conflicts with: on `queue`, or by blocking
 * if that is NULL. */
cm_status cm_uses_order(cm_uses *uses, const cm_grid *bytes, bool writes, const cm_queue *queue);

/* Records a use that was ordered. If memory runs out, it waits for the use instead. A NULL fence
 * has passed. */
cm_status cm_uses_add(cm_uses *uses, const cm_grid *bytes, bool writes, cm_fence *fence);

/* Records the work queued so far as a write. */
cm_status cm_uses_record(cm_uses *uses, const cm_grid *bytes, const cm_queue *queue);

/* cm_fence_of_everything() cannot be asked, so it counts as unfinished unless `may_wait`. */
cm_status cm_uses_test(cm_uses *uses, const cm_grid *bytes, bool may_wait, bool *done);

/* Retires the uses that are known to have finished, and tells whether none is left. */
bool cm_uses_prune(cm_uses *uses);

/* Waits for all uses, whatever fails, and frees the record. */
void cm_uses_finish(cm_uses *uses);

#endif
