/* The fast way to run a batch: one kernel over its table, and one event. */
#ifndef CM_BATCH_AT_ONCE_H
#define CM_BATCH_AT_ONCE_H

#include "batch/run.h"
#include "batch/tabulate.h"

/* Whether a kernel on the run's stream can do it all. This picks the side of each source. */
bool cm_run_fits_one_kernel(cm_run *run);

/* Whether it combines into host memory, where there must be no atomics. */
bool cm_run_combines_on_host(const cm_run *run);

/* A table whose bytes are still in host memory goes with the launch, and any other is among the
 * claims. If there is no pinned memory for that, nothing happens and `done` stays false. */
cm_status cm_run_at_once(cm_run *run, const cm_table *table, bool *done);

#endif
