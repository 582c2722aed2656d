/* A few threads for work that one core cannot do at bus speed. They start at first need. */
#ifndef CM_BASE_WORKERS_H
#define CM_BASE_WORKERS_H

#include "base/span.h"

/* Up to 8, within the process's CPU affinity. */
size_t cm_workers_default_count(void);

/* Calls `task` on each `grain` bytes of `span`, on the calling thread and any idle workers. */
void cm_workers_split(cm_span span, size_t grain, void (*task)(void *context, cm_span share),
                      void *context);

void cm_workers_stop(void);

#endif
