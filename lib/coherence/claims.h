/* The claim set: the steps of every call that uses bytes, for any number of regions.
 *
 *     cm_claims_init
 *     do
 *         cm_claims_lock
 *         cm_claims_admit      for each region
 *         cm_claims_reserve    the last step that can run out of memory
 *         cm_claims_fetch
 *         cm_claims_order      the work, and cm_claims_record; or flows, which do all three
 *         cm_claims_paint
 *     while cm_claims_end
 *
 * From the reserve step on, the call may pause. idle.h has a short way for accesses. */
#ifndef CM_COHERENCE_CLAIMS_H
#define CM_COHERENCE_CLAIMS_H

#include "coherence/turns.h"

static inline void cm_claims_init(cm_claims *set, cm_claim *items, cm_storage **storages)
{
    set->items = items;
    set->locks.storages = storages;
    set->locks.count = 0;
    set->restarts_left = 4;
    set->retreats = 0;
    set->seniority = 0;
    set->is_held = set->is_queued = false;
}

/* It may still have to queue for its turn, and start again then. */
static inline void cm_claims_forbid_restarts(cm_claims *set)
{
    set->restarts_left = 0;
}

/* After a wait for its turn, a set still has its locks. It keeps them unless a swap came between.
 */
bool cm_claims_keep_locks(cm_claims *set, cm_storage_at *at, const void *list, size_t count);

__attribute__((always_inline)) static inline void cm_claims_lock(cm_claims *set, cm_storage_at *at,
                                                                 const void *list, size_t count)
{
    if (set->locks.count == 0 || !cm_claims_keep_locks(set, at, list, count))
        cm_locks_take(&set->locks, at, list, count);
    set->count = set->culprit = 0;
    set->needs = 0;
    set->queue = NULL;
    set->may_pause = false;
}

/* Once the call has found the budget too small for it, it uses spilled storages where they are. */
static inline bool cm_claims_leave_spilled(const cm_claims *set, const cm_storage *storage)
{
    return set->retreats > 0 && cm_is_spilled(storage) && storage->open_count == 0;
}

/* Where to describe the next claim. */
static inline cm_claim *cm_claims_next(cm_claims *set)
{
    return &set->items[set->count];
}

bool cm_claim_spans_have(const cm_claim *claim, cm_states states);

/* Whether any of `states` occurs in the claim's spans. */
static inline bool cm_claim_has(const cm_claim *claim, cm_states states)
{
    return cm_ranges_find(&claim->storage->ranges, claim->bounds, states) &&
           (!claim->boxes || cm_claim_spans_have(claim, states));
}

/* Adds that claim, unless it conflicts with an open access. */
cm_status cm_claims_admit(cm_claims *set, cm_claim *claim);

/* For a set in which one claim may undo what another found to be so already, as a fetch can. */
void cm_claims_paint_every_write(cm_claims *set);

/* If so, a claim may find that another has put its zeros on the other side. */
bool cm_claims_zero_on_both_sides(const cm_claims *set);

/* Gets the sides, and the memory to paint with. CM_AGAIN if it is not this call's turn. */
cm_status cm_claims_reserve(cm_claims *set);

cm_status cm_claims_fetch(cm_claims *set);

/* The same, but it leaves the claims that write to a later cm_claims_fetch(). */
cm_status cm_claims_fetch_reads(cm_claims *set);

/* Puts the set's queue, or the host, behind the work that conflicts. */
cm_status cm_claims_order(cm_claims *set);

/* Makes all claims uses of the work queued so far, with one event. */
cm_status cm_claims_record(cm_claims *set);

/* The same, for a caller with further uses for that event. */
cm_status cm_claims_stamp(cm_claims *set, cm_stamp *stamp);

/* It can fail only for accesses, in checking mode. */
cm_status cm_claims_paint(cm_claims *set);

/* If each of many steps paused a large set as a whole, the cost would be quadratic. So the set
 * pauses once, and each step borrows the locks that it needs. NULL if the set is small. */
cm_pausable *cm_claims_pause_if_large(const cm_claims *set);

/* Runs a step of the owner's on the claims that need it. If it is likely to pause, it may have just
 * the lock of its own claim. */
typedef cm_status cm_claim_step(cm_claims *set, cm_claim *claim);
cm_status cm_claims_for_each(cm_claims *set, bool likely_to_pause, cm_claim_step *step);

/* All steps between admitting and the caller's own work. */
cm_status cm_claims_make_ready(cm_claims *set);

/* For a call that reserves nothing, but waits when it ends. */
void cm_claims_allow_pauses(cm_claims *set);

bool cm_claims_wind_up(cm_claims *set, cm_status *status);

/* Unlocks, and does the waits that were left until now. After a failure, no access stays open.
 * True if the call must start again. */
static inline bool cm_claims_end(cm_claims *set, cm_status *status)
{
    if (set->may_pause || *status != CM_OK)
        return cm_claims_wind_up(set, status);
    cm_locks_release(&set->locks);
    return false;
}

#endif
