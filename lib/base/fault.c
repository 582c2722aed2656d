#include "base/fault.h"

#include <cmbuffer/sim.h>
#include <stdatomic.h>

static _Atomic uint64_t failing_step, steps;
static atomic_bool keeps_failing, reached;

void cm_sim_fail(uint64_t nth, bool persistent)
{
    failing_step = 0;
    if (nth == 0)
        return;
    steps = 0;
    reached = false;
    keeps_failing = persistent;
    failing_step = nth;
}

bool cm_sim_failed(void)
{
    return reached;
}

bool cm_faults_are_on(void)
{
    return failing_step != 0;
}

bool cm_fault(void)
{
    uint64_t nth = failing_step;
    if (nth == 0)
        return false;
    uint64_t step = ++steps;
    if (step < nth || (step > nth && !keeps_failing))
        return false;
    reached = true;
    return true;
}
