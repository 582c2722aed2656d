/* Reading and writing a part's contents: the routine behind fill, write, read, copy and transfer.
 */
#ifndef CM_COHERENCE_STORE_H
#define CM_COHERENCE_STORE_H

#include "coherence/call.h"

/* Where bytes come from: one of a pattern, the caller's memory or a part. */
typedef struct cm_origin {
    const cm_pattern *pattern;
    const cm_end *memory;
    cm_part *part;
    cm_side side;      /* the part's, where both are current */
    bool as_it_stands; /* that side, whatever the record says */
    bool borrowed;     /* finished with when the call returns */
} cm_origin;

typedef struct cm_landing {
    cm_part *part;
    cm_side side;
    bool both_sides;  /* the other side gets the same bytes */
    bool keeps_state; /* the caller answers for the record of current bytes */
} cm_landing;

cm_status cm_store(const cm_landing *landing, const cm_origin *origin, const cm_queue *queue);

/* Copies `part` to the caller's memory. */
cm_status cm_load(const cm_end *target, cm_part *part, const cm_queue *queue);

#endif
