/* Where the simulated device can be made to fail. */
#ifndef CM_BACKEND_SIM_STEP_H
#define CM_BACKEND_SIM_STEP_H

#include "base/error.h"

/* One fallible step: CM_ERROR_DEVICE if cm_sim_fail() picks it. */
cm_status cm_sim_step(const char *what);

#endif
