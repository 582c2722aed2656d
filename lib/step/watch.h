/* Calling a body as it is, to learn its cast and whether it can be recorded. */
#ifndef CM_STEP_WATCH_H
#define CM_STEP_WATCH_H

#include "step/cast.h"

#include <cmbuffer/step.h>

/* One call of a step's body. */
typedef struct cm_errand {
    cm_step_fn *body;
    const void *arguments;
    cm_queue queue; /* the caller's */
} cm_errand;

/* Gives the body's status. `*obstacle` is NULL if it can be recorded. */
cm_status cm_watch_body(const cm_errand *errand, cm_cast *cast, const char **obstacle);

#endif
