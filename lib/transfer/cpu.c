#include "transfer/cpu.h"

#include "base/workers.h"
#include "transfer/lists.h"

#define SMALLEST_SHARED (512 * CM_KIB) /* less is done before a worker wakes */
#define CPU_GRAIN (64 * CM_KIB)

static void loop(void *context, size_t start, size_t end)
{
    const cm_route *route = context;
    cm_span share = {start, end};
    if (route->source)
        cm_loop_copy(route->target, route->source, share);
    else
        cm_loop_fill(route->target, route->pattern, share);
}

static cm_status run_loops(const cm_route *route, cm_span window, void *unused)
{
    (void)unused;
    /* A list may name a record twice, and threads would race on it. */
    if (cm_span_size(window) < SMALLEST_SHARED || route->target->shape.list.size)
        loop((void *)route, window.start, window.end);
    else
        cm_workers_split(window.start, window.end, CPU_GRAIN, loop, (void *)route);
    return CM_OK;
}

cm_status cm_move_by_cpu(const cm_route *route, cm_span window)
{
    return cm_with_host_lists(route, window, run_loops, NULL);
}
