/* Fences that a call has collected under its locks, to wait for once it has none. */
#ifndef CM_TRACK_AWAITED_H
#define CM_TRACK_AWAITED_H

#include "track/fence.h"

enum {
    CM_FEW_AWAITED = 8
};

typedef struct cm_awaited {
    size_t count, capacity;
    cm_fence **fences; /* `few`, until there are more */
    cm_fence *few[CM_FEW_AWAITED];
} cm_awaited;

static inline void cm_awaited_init(cm_awaited *awaited)
{
    awaited->count = 0;
    awaited->capacity = CM_FEW_AWAITED;
    awaited->fences = awaited->few;
}

/* Each wait is a call of the back end, even for an event that has passed. So of a stream's fences
 * that come in a row, only the latest is kept. */
static inline bool cm_awaited_covers(const cm_awaited *awaited, const cm_fence *fence)
{
    return awaited->count > 0 && cm_fence_follows(awaited->fences[awaited->count - 1], fence);
}

/* Takes a reference. False if memory runs out. */
bool cm_awaited_add(cm_awaited *awaited, cm_fence *fence);

/* Waits for all, and empties the list. */
cm_status cm_awaited_finish(cm_awaited *awaited);

/* Clears `done` unless all have passed, and empties the list. Work that is out of reach cannot be
 * asked, so this waits for it. */
cm_status cm_awaited_poll(cm_awaited *awaited, bool *done);

#endif
