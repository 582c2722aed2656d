/* Steps. A step wraps a function of the program, its body: running the step calls the body, and
 * the report counts the runs under the step's name. */
#include "base/error.h"
#include "base/fork.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/totals.h"
#include "core/runtime.h"
#include "storage/report.h"

#include <cmbuffer/step.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct cm_step {
    cm_step_fn *body;
    cm_step_row *row;
    char name[];
};

static cm_status create(cm_step_fn *body, const cm_step_options *options, const char *name,
                        cm_step **out)
{
    CM_TRY(cm_require_no_fork());
    CM_TRY(cm_require(body));
    CM_TRY(cm_require(out));
    CM_TRY(cm_require_zeros(options->reserved, sizeof options->reserved / sizeof(uint64_t)));
    uint64_t unknown = options->flags & ~(uint64_t)CM_STEP_CONCURRENT;
    if (unknown)
        return cm_fail(CM_ERROR_INVALID, "flags 0x%" PRIx64 " are unknown", unknown);
    CM_TRY(cm_require_name(name));

    size_t name_size = strlen(name) + 1;
    cm_step *step = cm_allocate_zeroed(sizeof *step + name_size);
    if (!step)
        return CM_ERROR_HOST_MEMORY;
    step->body = body;
    cm_lock();
    step->row = cm_report_step_row_for(name);
    cm_unlock();
    memcpy(step->name, name, name_size);
    *out = step;
    return CM_OK;
}

cm_status cm_step_create(cm_step_fn *body, const cm_step_options *options, cm_step **out)
{
    static const cm_step_options defaults;
    const char *name = options && options->name ? options->name : "";
    return cm_publish(create(body, options ? options : &defaults, name, out), __func__, name);
}

static cm_status prepare(const cm_step *step, const void *arguments, size_t size)
{
    CM_TRY(cm_require(step));
    CM_TRY(size > 0 ? cm_require(arguments) : CM_OK);
    return cm_runtime_start();
}

cm_status cm_step_run(cm_step *step, const void *arguments, size_t size, cm_stream stream)
{
    CM_TRY(cm_publish(prepare(step, arguments, size), __func__, step ? step->name : NULL));
    cm_add(&step->row->runs, 1);
    return step->body(arguments, stream);
}

void cm_step_destroy(cm_step *step)
{
    free(step);
}
