#include "queue/pacing.h"

#include "base/clock.h"
#include "base/sizes.h"

enum {
    FIRST_LENGTH = 4,
    FIRST_CONCURRENT_LENGTH = 96, /* kernels of two graphs cannot run at once */
    TIMED_EVERY = 8,              /* runs, since reading the clock costs a sixth of listing */
    SLOW_NANOSECONDS = 10000,
    SLOW_RUNS = 2 /* one could be an interrupt */
};

static _Thread_local bool has_waited;

void cm_pacing_note_wait(void)
{
    has_waited = true;
}

/* The program may have waited where the library cannot see it. */
void cm_pacing_begin_run(cm_pacing *pacing, bool is_concurrent)
{
    pacing->is_concurrent = is_concurrent;
    pacing->must_ask = !is_concurrent;
    pacing->limit = is_concurrent ? CM_MOST_NODES : FIRST_LENGTH;
    pacing->is_timed = cm_backend->is_concurrent &&
                       (pacing->runs < TIMED_EVERY || pacing->runs % TIMED_EVERY == 0);
    pacing->runs++;
    pacing->previous_calls = pacing->calls;
    pacing->calls = 0;
    pacing->left_at = 0;
}

void cm_pacing_measure(cm_pacing *pacing)
{
    uint8_t *slow_runs = &pacing->slow_runs[pacing->calls - 1];
    bool is_slow = cm_nanoseconds() - pacing->left_at > SLOW_NANOSECONDS;
    *slow_runs = is_slow ? (uint8_t)cm_min(*slow_runs + 1, SLOW_RUNS) : 0;
    pacing->left_at = 0;
}

static bool is_long(cm_pacing *pacing, const cm_queue *queue, size_t length)
{
    if (has_waited) {
        pacing->limit = pacing->is_concurrent ? FIRST_CONCURRENT_LENGTH : FIRST_LENGTH;
        pacing->must_ask = has_waited = false;
    }
    if (pacing->calls == pacing->previous_calls) /* the run's end will send it, without asking */
        return false;
    if (length >= pacing->limit && pacing->must_ask) {
        pacing->limit = cm_backend->is_idle(queue) ? pacing->limit : CM_MOST_NODES;
        pacing->must_ask = false;
    }
    if (length < pacing->limit)
        return false;
    pacing->limit = cm_min(pacing->limit * 5 / 2, CM_MOST_NODES);
    return true;
}

bool cm_pacing_is_due(cm_pacing *pacing, const cm_queue *queue, size_t length, cm_cut *why)
{
    bool is_slow = pacing->calls < CM_TIMED_CALLS && pacing->slow_runs[pacing->calls] == SLOW_RUNS;
    pacing->calls++;
    *why = is_slow ? CM_CUT_SLOW_HOST : CM_CUT_LENGTH;
    return is_long(pacing, queue, length) || is_slow;
}

void cm_pacing_pause(cm_pacing *pacing)
{
    if (pacing->is_timed && pacing->calls <= CM_TIMED_CALLS)
        pacing->left_at = cm_nanoseconds();
}
