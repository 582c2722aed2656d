/* Fault injection. */
#ifndef CM_BASE_FAULT_H
#define CM_BASE_FAULT_H

#include <stdbool.h>

/* Counts one fallible step, and tells whether cm_sim_fail() wants it to fail. */
bool cm_fault(void);

bool cm_faults_are_on(void);

#endif
