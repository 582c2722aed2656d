/* A recording: a graph, and all that launching it does to buffers. */
#ifndef CM_STEP_RECORDING_H
#define CM_STEP_RECORDING_H

#include "coherence/claim.h"
#include "step/cast.h"

/* A claim on the storage that a role had when the body began. */
typedef struct cm_noted_claim {
    size_t role;
    cm_claim claim;
} cm_noted_claim;

typedef struct cm_recording {
    cm_graph *graph;
    cm_cast cast;
    CM_ARRAY(cm_noted_claim) claims;  /* in the order in which they paint */
    CM_ARRAY(cm_block *) temporaries; /* borrowed from the step */
    CM_ARRAY(cm_block *) tables;      /* its own scratch memory */
    bool downloads;
    const cm_queue *open_on; /* the body has accesses open there, which must not refuse its work */
    void *room;              /* for a replay's claims and locks */
} cm_recording;

/* Notes a claim that the body made, as what a replay must claim. False if memory runs out. */
bool cm_recording_note(cm_recording *recording, size_t role, const cm_claim *claim);

/* Claims, uploads what is stale, launches, and keeps the records. Unless `*launched`, it has
 * changed no contents, and the body can be called instead. */
cm_status cm_recording_play(cm_recording *recording, const cm_queue *queue, bool *launched);

/* It does not wait for its launches. */
void cm_recording_free(cm_recording *recording);

#endif
