/* Judges each library call's status, and injects faults into it. */
#include "world.h"

#include <inttypes.h>
#include <string.h>

enum {
    PIECES = 16,
    MOST_LOSSES = 16
};

/* What a failed call must leave alone, besides the contents. */
typedef struct fingerprint {
    cm_state states[SLOTS][PIECES];
} fingerprint;

static struct expectation {
    unsigned refusals; /* One bit for each status that is allowed. */
    bool must_fail, may_change_state;
    failures *may_report;
    struct loss {
        cell *cells;
        shape where;
    } losses[MOST_LOSSES];
    size_t loss_count;
    bool armed;
    fingerprint before;
} next;

static struct {
    bool active;
    fault plan;
    size_t calls_seen;
    fault_outcome outcome;
} injection;

static bool had_ballast, had_fault;

void calls_reset(void)
{
    memset(&next, 0, sizeof next);
    memset(&injection, 0, sizeof injection);
}

void calls_inject(fault injected)
{
    calls_reset();
    injection.active = true;
    injection.plan = injected;
}

fault_outcome calls_outcome(void)
{
    injection.active = false;
    return injection.outcome;
}

void may_refuse(cm_status status)
{
    next.refusals |= 1U << status;
}

void must_refuse(cm_status status)
{
    may_refuse(status);
    next.must_fail = true;
}

void may_change_state(void)
{
    next.may_change_state = true;
}

/* The call may learn of the failure only once it has moved bytes. */
void calls_may_report(failures *pending)
{
    may_refuse(CM_ERROR_RANGE);
    may_change_state();
    next.may_report = pending;
}

bool calls_met_fault(void)
{
    return had_fault;
}

/* After CM_ERROR_DEVICE these bytes are undefined. */
void may_lose(handle *buffer, const shape *where)
{
    require(next.loss_count < MOST_LOSSES, "the call writes too many regions");
    next.losses[next.loss_count++] = (struct loss){cells_of(buffer), *where};
}

static fingerprint take_fingerprint(void)
{
    fingerprint print = {0};
    for (size_t slot = 0; slot < SLOTS; slot++) {
        handle *buffer = world.slots[slot];
        const size_t size = buffer ? size_of(buffer) : 0;
        for (size_t i = 0; buffer && i < PIECES; i++) {
            const size_t begin = size * i / PIECES, end = size * (i + 1) / PIECES;
            print.states[slot][i] = state_of(buffer->buffer, cm_range(begin, end - begin));
        }
    }
    return print;
}

void call_begin(void)
{
    fault now = injection.plan;
    had_ballast = ballast_load();
    next.armed = injection.active && injection.calls_seen++ == now.call;
    if (world.plan.random_faults && one_in(8)) {
        now.nth = 1 + below(1 + below(12));
        now.persistent = one_in(2);
        next.armed = true;
    }
    if (next.armed || next.refusals)
        next.before = take_fingerprint();
    if (next.armed) {
        journal("  step %" PRIu64 " fails%s", now.nth, now.persistent ? ", and all after it" : "");
        cm_sim_fail(now.nth, now.persistent);
    }
}

/* Returns whether the call met its fault. */
static bool disarm(cm_status status)
{
    const bool reached = next.armed && cm_sim_failed();
    if (next.armed)
        cm_sim_fail(0, false);
    ballast_drop();
    if (!next.armed)
        return false;
    injection.outcome = FAULT_NO_SUCH_STEP;
    if (reached)
        injection.outcome = status == CM_OK ? FAULT_SURVIVED : FAULT_REPORTED;
    return reached;
}

static bool judge(cm_status status, const char *file, int line)
{
    if (had_ballast)
        may_refuse(CM_ERROR_DEVICE_MEMORY);
    if (had_fault) {
        may_refuse(CM_ERROR_HOST_MEMORY);
        may_refuse(CM_ERROR_DEVICE_MEMORY);
        may_refuse(CM_ERROR_DEVICE);
    }
    if (status == CM_OK) {
        require(!next.must_fail, "%s:%d: the call was not refused", file, line);
    } else {
        journal("  %s: %s", cm_status_name(status), cm_last_error());
        require(next.refusals & (1U << status), "%s:%d: %s: %s", file, line, cm_status_name(status),
                cm_last_error());
    }
    if (status == CM_ERROR_RANGE && next.may_report)
        failure_reported(next.may_report);
    for (size_t i = 0; status == CM_ERROR_DEVICE && i < next.loss_count; i++)
        forget(next.losses[i].cells, &next.losses[i].where);
    memset(&next, 0, sizeof next);
    return status == CM_OK;
}

bool call_end(cm_status status, const char *file, int line)
{
    const fingerprint before = next.before;
    const bool may_change = next.may_change_state;
    had_fault = disarm(status);
    if (judge(status, file, line))
        return true;
    const fingerprint after = take_fingerprint();
    require(status == CM_ERROR_DEVICE || world.plan.budgeted || may_change ||
                memcmp(&before, &after, sizeof after) == 0,
            "%s:%d: a failed call changed the state", file, line);
    return false;
}
