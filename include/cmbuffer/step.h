/** @file
 * Steps: a named time step.
 *
 * **Running a step calls its body**, on the caller's thread and stream. The body may do anything.
 */
#ifndef CMBUFFER_STEP_H
#define CMBUFFER_STEP_H

#include <cmbuffer/status.h>

CM_BEGIN_DECLS

/** A step's body. It gets the `arguments` and the `stream` of cm_step_run(). */
typedef cm_status cm_step_fn(const void *arguments, cm_stream stream);

/** Flags for ::cm_step_options. */
enum {
    /** Allows work to run at once unless its regions conflict. The caller promises that work inside
     * accesses touches only the memory that they declare, a cuBLAS workspace included, or memory
     * whose order does not matter, such as an error flag. At present, all work stays in order. */
    CM_STEP_CONCURRENT = 1 << 0
};

/** How to make a step. */
typedef struct cm_step_options {
    const char *name;     /**< Copied; shown in messages and the report. May be NULL. */
    uint64_t flags;       /**< `CM_STEP_*` flags. */
    uint64_t reserved[6]; /**< Zero. */
} cm_step_options;

/** A body and its name. It keeps no buffer alive, and outlasts cm_shutdown(). */
typedef struct cm_step cm_step;

/** Makes a step. `options` may be NULL. */
CM_API cm_status cm_step_create(cm_step_fn *body, const cm_step_options *options, cm_step **out);

/** Calls `body(arguments, stream)` and returns its status. `arguments` points to `size` bytes, and
 * may be NULL if that is 0. Steps may nest, and several threads may run one at once. */
CM_API cm_status cm_step_run(cm_step *step, const void *arguments, size_t size, cm_stream stream);

/** Ends a step, without waiting for its work. NULL is fine. */
CM_API void cm_step_destroy(cm_step *step);

CM_END_DECLS

#endif
