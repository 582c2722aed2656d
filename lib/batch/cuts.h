/* Cutting overlapping spans into stretches, within each of which the same ones overlap. */
#ifndef CM_BATCH_CUTS_H
#define CM_BATCH_CUTS_H

#include "geometry/span.h"

#include <cmbuffer/status.h>

/* Stretch i runs from points[i] to points[i + 1]. The spans that cover it are those whose numbers
 * run from covers[firsts[i]] up to covers[firsts[i + 1]], in ascending order. */
typedef struct cm_cuts {
    size_t count;
    size_t *points, *firsts, *covers;
} cm_cuts;

/* The covers can be quadratic in number, so they are paid for from `budget`; beyond it, this is
 * CM_ERROR_UNSUPPORTED. Whatever the status, cm_cuts_free() follows. */
cm_status cm_cuts_make(const cm_span *spans, size_t count, size_t *budget, cm_cuts *out);
void cm_cuts_free(cm_cuts *cuts);

#endif
