#include "track/awaited.h"

#include "base/error.h"
#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

bool cm_awaited_add(cm_awaited *awaited, cm_fence *fence)
{
    if (cm_awaited_covers(awaited, fence))
        return true;
    if (awaited->count > 0 && cm_fence_follows(fence, awaited->fences[awaited->count - 1]))
        cm_fence_drop(awaited->fences[--awaited->count], 1);
    if (awaited->count == awaited->capacity) {
        bool on_heap = awaited->fences != awaited->few;
        cm_fence **fences = cm_reallocate(on_heap ? awaited->fences : NULL,
                                          2 * awaited->capacity * sizeof(cm_fence *));
        if (!fences)
            return false;
        if (!on_heap)
            memcpy(fences, awaited->few, sizeof awaited->few);
        awaited->fences = fences;
        awaited->capacity *= 2;
    }
    awaited->fences[awaited->count++] = cm_fence_hold(fence);
    return true;
}

static void empty(cm_awaited *awaited)
{
    for (size_t i = 0; i < awaited->count; i++)
        cm_fence_drop(awaited->fences[i], 1);
    if (awaited->fences != awaited->few)
        free(awaited->fences);
    cm_awaited_init(awaited);
}

cm_status cm_awaited_finish(cm_awaited *awaited)
{
    cm_status status = CM_OK;
    for (size_t i = 0; i < awaited->count; i++)
        status = cm_first_failure(status, cm_fence_wait(awaited->fences[i]));
    empty(awaited);
    return status;
}

cm_status cm_awaited_poll(cm_awaited *awaited, bool *done)
{
    cm_status status = CM_OK;
    bool passed = true;
    for (size_t i = 0; i < awaited->count && passed && status == CM_OK; i++) {
        cm_fence *fence = awaited->fences[i];
        status = fence->event ? cm_fence_test(fence, true, &passed) : cm_fence_wait(fence);
    }
    empty(awaited);
    *done &= passed && status == CM_OK;
    return status;
}
