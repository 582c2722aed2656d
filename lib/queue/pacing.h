/* When a step's list is long enough that the device should start on it. This belongs to the thread
 * that runs the step.
 *
 * An idle device gets a few kernels first, and then as many as can be listed while those run. A
 * busy one gets the longest lists. And a list is not held back over a stretch in which the host, to
 * judge by earlier runs, will be busy with something else. */
#ifndef CM_QUEUE_PACING_H
#define CM_QUEUE_PACING_H

#include "backend/backend.h"
#include "queue/tally.h"

enum {
    CM_TIMED_CALLS = 4096
};

typedef struct cm_pacing {
    size_t limit;
    bool is_concurrent, is_timed;
    bool must_ask; /* whether the device is idle */
    uint64_t runs;
    size_t calls, previous_calls;      /* that have joined in this run, and in the one before */
    uint64_t left_at;                  /* when the last of them returned, in a timed run; or 0 */
    uint8_t slow_runs[CM_TIMED_CALLS]; /* after each call: timed runs in a row that were slow */
} cm_pacing;

void cm_pacing_begin_run(cm_pacing *pacing, bool is_concurrent);

/* The calling thread waits for the device, in a step or not. */
void cm_pacing_note_wait(void);

void cm_pacing_measure(cm_pacing *pacing);

/* The host is back from the program, and adds to the list or sends it. */
static inline void cm_pacing_resume(cm_pacing *pacing)
{
    if (pacing->left_at)
        cm_pacing_measure(pacing);
}

/* After a call has joined: whether to send the list, which has `length` kernels, and why. */
bool cm_pacing_is_due(cm_pacing *pacing, const cm_queue *queue, size_t length, cm_cut *why);

/* After that, the host goes back to the program. */
void cm_pacing_pause(cm_pacing *pacing);

#endif
