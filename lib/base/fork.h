/* Refusing calls in a forked child. It has none of the parent's threads, pinned memory or CUDA
 * state, and any lock may be held for good. So once the runtime has started, a child's calls
 * must touch nothing. */
#ifndef CM_BASE_FORK_H
#define CM_BASE_FORK_H

#include "base/error.h"

/* Whether this process is such a child. */
extern __attribute__((visibility("hidden"))) bool cm_forked;

static inline cm_status cm_require_no_fork(void)
{
    if (!cm_forked)
        return CM_OK;
    return cm_fail(CM_ERROR_UNSUPPORTED,
                   "this process was forked after the library had started; fork before its first "
                   "use, or exec in the child");
}

/* Says whether a child that is forked from now on is such a child. */
void cm_fork_note_runtime(bool has_started);

#endif
