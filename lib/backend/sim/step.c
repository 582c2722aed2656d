#include "backend/sim/step.h"

#include "base/fault.h"

cm_status cm_sim_step(const char *what)
{
    return cm_fault() ? cm_fail(CM_ERROR_DEVICE, "an injected failure to %s", what) : CM_OK;
}
