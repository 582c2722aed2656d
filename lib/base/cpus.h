/* The CPUs that the process was given. */
#ifndef CM_BASE_CPUS_H
#define CM_BASE_CPUS_H

#include <sched.h>
#include <stdbool.h>

/* Fails only with more CPUs than the set can hold. */
bool cm_process_cpus(cpu_set_t *cpus);

#endif
