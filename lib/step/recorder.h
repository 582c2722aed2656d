/* Recording a body. What cannot be recorded after all is run all the same, and exactly once. */
#ifndef CM_STEP_RECORDER_H
#define CM_STEP_RECORDER_H

#include "step/stand_ins.h"
#include "step/watch.h"

typedef struct cm_take {
    const cm_errand *errand;
    const cm_queue *own;    /* a stream of the step's, on which to record */
    cm_blocks *temporaries; /* the step's */
    /* Is told when the body goes on by itself. The take needs no temporaries from then on. */
    void (*on_passing)(void *step);
    void *step;
    bool is_concurrent;
    bool is_rehearsal; /* nothing runs; it only gives the digest */
    /* The outcome. */
    const char *obstacle;  /* NULL if the recording is whole */
    bool has_run;          /* if not, the body has had no effect, and the status means nothing */
    bool took_temporaries; /* from the step, so that its other recordings are void */
    uint64_t digest;       /* of the work */
} cm_take;

/* Gives the body's status. `recording` is zeroed, and needs freeing in any case. */
cm_status cm_record_body(cm_take *take, cm_recording *recording);

#endif
