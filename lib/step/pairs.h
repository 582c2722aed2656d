/* While a body is recorded, each of its accesses is a *pair*: one on the stand-in, and one on the
 * real buffer. The body gets the real one, which therefore can outlive the recording. */
#ifndef CM_STEP_PAIRS_H
#define CM_STEP_PAIRS_H

#include "coherence/claim.h"
#include "step/cast.h"
#include "step/undo.h"

typedef struct cm_pair {
    cm_access real, own;
    size_t nodes; /* in the graph when it began */
    bool writes;
    cm_saved saved;
} cm_pair;

typedef struct cm_pairs {
    const cm_cast *cast;
    const cm_queue *recorded, *unrecorded; /* the step's stream, during the capture and after */
    cm_queue guarded; /* with which launches that name no stream keep order; id 0 if none */
    bool must_save;   /* the body cannot go on by itself instead */
    CM_ARRAY(cm_pair) open;
} cm_pairs;

/* Appends pairs for the stand-ins' accesses `own`, for which `open` has room. If it cannot, it
 * closes those. */
bool cm_pairs_open(cm_pairs *pairs, const cm_request *requests, const cm_access *own, size_t count);

/* What it does to the stand-in. */
cm_claim cm_pair_claim(const cm_pair *pair, const cm_request *request);

/* NULL if there is none. */
cm_pair *cm_pairs_find(const cm_pairs *pairs, const cm_access *real);

void cm_pairs_end(cm_pairs *pairs, cm_pair *ended);

/* Of the pairs that are left, the real accesses stay open. */
void cm_pairs_free(cm_pairs *pairs);

#endif
