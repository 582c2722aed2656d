/* How a call waits for queued work without keeping its bytes from other threads. While it has
 * changed nothing, it collects the fences, ends, waits and starts again. A wait that nothing else
 * depends on is left until it has ended. */
#ifndef CM_COHERENCE_WAITER_H
#define CM_COHERENCE_WAITER_H

#include "storage/storage.h"

/* Never reaches the caller. */
#define CM_AGAIN ((cm_status)(CM_ERROR_CHECK + 1))

typedef struct cm_waiter {
    bool may_restart;
    cm_report_row *row; /* who is charged for the time; NULL for a copy into a temporary */
    cm_awaited awaited;
} cm_waiter;

/* Lets the host use `bytes`: by CM_AGAIN, or by blocking in a pause. `waiter` may be NULL. */
cm_status cm_waiter_await(cm_waiter *waiter, cm_storage *storage, cm_uses *uses,
                          const cm_grid *bytes, bool writes);

/* Leaves that wait until the call has ended. */
cm_status cm_waiter_await_at_end(cm_waiter *waiter, cm_storage *storage, cm_side side,
                                 const cm_grid *bytes, bool writes);

/* With no lock held. */
cm_status cm_waiter_finish(cm_waiter *waiter);

#endif
