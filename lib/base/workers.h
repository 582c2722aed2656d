/* A pool of threads that share large copies in host memory, which one core cannot do as fast as
 * the bus. They start at first need. */
#ifndef CM_BASE_WORKERS_H
#define CM_BASE_WORKERS_H

#include "base/sizes.h"

/* Up to 8, within the process's CPU affinity. */
size_t cm_workers_default_count(void);

/* Calls `task` on each `grain` from `start` to `end`, on the calling thread and any idle workers.
 */
typedef void cm_task(void *context, size_t start, size_t end);
void cm_workers_split(size_t start, size_t end, size_t grain, cm_task *task, void *context);

void cm_workers_stop(void);

#endif
