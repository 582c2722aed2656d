#include "base/fault.h"

#include "base/error.h"
#include "base/span.h"

#include <cmbuffer/sim.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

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

static void *noting_failure(void *memory, size_t size)
{
    if (!memory)
        cm_note_cause(0, "out of host memory for %zu bytes of records", size);
    return memory;
}

void *cm_reallocate(void *memory, size_t size)
{
    return noting_failure(cm_fault() ? NULL : realloc(memory, size), size);
}

void *cm_allocate_zeroed(size_t size)
{
    return noting_failure(cm_fault() ? NULL : calloc(1, size), size);
}

void *cm_allocate_lines(size_t size)
{
    size = cm_round_up(size, CM_CACHE_LINE);
    void *memory = noting_failure(cm_fault() ? NULL : aligned_alloc(CM_CACHE_LINE, size), size);
    return memory ? memset(memory, 0, size) : NULL;
}
