/** @file
 * Steps: a time step as one launch.
 *
 * **Running a step does what calling its body would do.** The first run with some arguments calls
 * the body and notes which buffers, plans and steps it touches. If the next such run finds those as
 * they were, in size, flags, exposure and address, it records the body's work as a CUDA graph.
 * Later runs upload what is stale and launch the graph, without calling the body.
 *
 * A recording can hold device accesses, fills, copies, plans, prefetches, swaps, a select by an
 * `index_buffer` that keeps the length, and buffers that the body both makes and drops. A body
 * that does anything else with the library is called each time, and cm_report() says why: a host
 * access, a resize, host memory as an operand, a fill of an exposed shadow, another stream.
 */
#ifndef CMBUFFER_STEP_H
#define CMBUFFER_STEP_H

#include <cmbuffer/status.h>

CM_BEGIN_DECLS

/** A step's body. It queues work on `stream`, which need not be the one that cm_step_run() got.
 * That work may depend only on the bytes of `arguments` and on the sizes of buffers. The body has
 * no other effects, and calls no CUDA function that a graph capture forbids. */
typedef cm_status cm_step_fn(const void *arguments, cm_stream stream);

/** Flags for ::cm_step_options. */
enum {
    /** Lets work run at once unless its regions conflict. The caller promises that work inside
     * accesses touches only the memory that they declare, a cuBLAS workspace included, or memory
     * whose order does not matter, such as an error flag. Work that is queued outside any access
     * keeps its place among all the rest. */
    CM_STEP_CONCURRENT = 1 << 0
};

/** How to make a step. */
typedef struct cm_step_options {
    const char *name;     /**< Copied; shown in messages and the report. May be NULL. */
    uint64_t flags;       /**< `CM_STEP_*` flags. */
    uint64_t reserved[6]; /**< Zero. */
} cm_step_options;

/** The most bytes of arguments. More is ::CM_ERROR_RANGE. */
#define CM_MAX_STEP_ARGUMENTS 4096

/** A body and its recordings. It keeps no buffer alive, and outlasts cm_shutdown(). */
typedef struct cm_step cm_step;

/** Makes a step. `options` may be NULL. */
CM_API cm_status cm_step_create(cm_step_fn *body, const cm_step_options *options, cm_step **out);

/** Has the effect and the status of `body(arguments, stream)`. All `size` bytes of `arguments` are
 * compared, padding too. For later calls a replay finishes as a whole, but only on the bytes that
 * it touches; what it reads is then current on the device.
 *
 * A step keeps up to 16 recordings, and stops making more while they do not pay. It just calls its
 * body inside another step or a capture, with the setting `steps=off`, and in checking mode. That
 * mode then captures the body without running it, and gives ::CM_ERROR_CHECK if its work has
 * changed although its arguments have not. Threads take turns to run one step. */
CM_API cm_status cm_step_run(cm_step *step, const void *arguments, size_t size, cm_stream stream);

/** Ends a step, without waiting for its work. NULL is fine. */
CM_API void cm_step_destroy(cm_step *step);

CM_END_DECLS

#endif
