/* Reading and writing a part's contents: the routine behind fill, write, read, copy and transfer.
 */
#ifndef CM_COHERENCE_STORE_H
#define CM_COHERENCE_STORE_H

#include "coherence/call.h"

/* Where bytes come from: one of a pattern, memory that is no buffer's, or a part. */
typedef struct cm_origin {
    const cm_pattern *pattern;
    const cm_endpoint *memory;
    const cm_part *part;
    cm_side side;      /* the part's, where both are current */
    bool as_it_stands; /* that side, whatever the record says */
} cm_origin;

/* Whether the call will first bring the origin's bounding range up to date on the device. */
bool cm_origin_is_uploaded(const cm_origin *origin);

/* Claims `side` of the call's first part, to be written from `origin`. Unless the outcome leaves
 * the record to the caller, bytes of the bounding range that the store leaves alone are fetched. */
cm_status cm_store_claim(cm_call *call, cm_side side, cm_outcome outcome, const cm_origin *origin);

/* Writes each side that has been claimed so, in that order. */
cm_status cm_store(cm_call *call, const cm_origin *origin);

/* Copying the call's first part to memory that is no buffer's: the claims, then the rest. */
cm_status cm_load_claim(cm_call *call, const cm_endpoint *target);
cm_status cm_load(cm_call *call, const cm_endpoint *target);

#endif
