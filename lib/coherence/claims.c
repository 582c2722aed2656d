#include "coherence/claims.h"

#include "coherence/cancel.h"
#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/lag.h"
#include "coherence/strays.h"
#include "coherence/zeros.h"
#include "memory/budget.h"
#include "storage/sharing.h"
#include "storage/skipped.h"

enum {
    FEW_LOCKS = 4
};

bool cm_claims_keep_locks(cm_claims *set, cm_storage_at *at, const void *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const cm_storage *storage = at(list, i);
        bool has_moved = set->locks.count == count && set->locks.storages[i] != storage;
        if (has_moved || (storage && !cm_locks_have(&set->locks, storage))) {
            cm_locks_release(&set->locks);
            return false;
        }
    }
    return true;
}

static uint32_t count_spans_with(const cm_claim *claim, cm_states states)
{
    size_t count;
    uint32_t found = 0;
    for (const cm_span *span = cm_claim_spans(claim, &count); count-- > 0; span++)
        found += cm_ranges_find(&claim->storage->ranges, *span, states) != 0;
    return found;
}

bool cm_claim_spans_have(const cm_claim *claim, cm_states states)
{
    return count_spans_with(claim, states) > 0;
}

static cm_states states_to_paint(const cm_claim *claim)
{
    return cm_repaint_for(claim->storage, claim->side, claim->outcome).from;
}

static unsigned needs_of(const cm_claim *claim, const cm_queue *queue)
{
    cm_storage *storage = claim->storage;
    cm_side side = claim->side;
    bool reads = claim->reads || (claim->fetches && !claim->keeps_unwritten);
    unsigned needs =
        reads && !storage->exposed && cm_claim_has(claim, CM_NOWHERE) ? CM_NEEDS_ZEROS : 0;
    if (side == CM_EITHER_SIDE)
        return needs;
    const cm_block *block = cm_used_block(storage, side);
    needs |= !block                                 ? CM_NEEDS_SIDE | CM_NEEDS_ORDER
             : cm_uses_precede(&block->uses, queue) ? 0
                                                    : CM_NEEDS_ORDER;
    if (claim->fetches && cm_claim_has(claim, cm_stale_on(storage, side)))
        needs |= CM_NEEDS_FETCH;
    if (claim->outcome != CM_STAYS && cm_claim_has(claim, states_to_paint(claim)))
        needs |= CM_NEEDS_PAINT;
    return needs;
}

static cm_status open_access(cm_claim *claim, const cm_queue *queue)
{
    cm_open *open = claim->open = cm_opens_add(claim->storage, claim->bounds, claim->intent);
    if (!open)
        return CM_ERROR_HOST_MEMORY;
    open->bytes = claim->bytes;
    open->side = claim->side;
    if (queue)
        open->queue = *queue;
    return queue && !claim->fetches ? cm_cancel_prepare(claim->storage, open) : CM_OK;
}

static cm_status allow_downloads(const cm_claim *claim)
{
    size_t count;
    for (const cm_span *span = cm_claim_spans(claim, &count);
         claim->storage->open_count && count-- > 0; span++)
        CM_TRY(cm_opens_allow_download(claim->storage, *span));
    return CM_OK;
}

/* Where a claim's unwritten bytes get their zeros. A source stays all on one side if it can. */
static cm_side side_for_zeros(const cm_claim *claim, const cm_queue *queue)
{
    if (claim->side != CM_EITHER_SIDE)
        return claim->side;
    bool suits_device =
        queue && cm_side_block(claim->storage, CM_DEVICE) && !cm_claim_has(claim, CM_HOST_ONLY);
    return suits_device ? CM_DEVICE : CM_HOST;
}

cm_status cm_claims_admit(cm_claims *set, cm_claim *claim)
{
    cm_storage *storage = claim->storage;
    claim->needs = (uint16_t)needs_of(claim, set->queue);
    if (claim->needs & CM_NEEDS_ZEROS)
        claim->zeros_side = (uint8_t)side_for_zeros(claim, set->queue);
    claim->paints = 0;
    claim->open = NULL;
    if (cm_checking()) {
        claim->needs |= CM_NEEDS_CHECK;
        claim->excuse = NULL;
    }
    set->needs |= claim->needs | (storage->forecast && set->queue ? CM_NEEDS_NOTE : 0);
    set->count++;
    if (storage->held && cm_turns_find_earlier(set, claim))
        set->needs |= CM_NEEDS_TURN;
    if (claim->writes && !claim->only_declares)
        CM_TRY(cm_sharing_allow_write(storage));
    if (set->needs & CM_NEEDS_TURN || claim->exclusive)
        return CM_OK;

    CM_TRY(claim->intent ? cm_opens_allow_access(storage, claim->side, &claim->bytes, claim->writes,
                                                 set->queue)
                         : cm_opens_allow_boxes(storage, claim->side, &claim->bytes, claim->boxes,
                                                claim->writes));
    if (claim->side == CM_HOST && (claim->fetches || claim->mirrors || claim->intent))
        CM_TRY(allow_downloads(claim));
    if (!claim->intent)
        return CM_OK;
    if (cm_checking() && !claim->writes)
        CM_TRY(cm_check_access(storage, claim->side, &claim->bytes));
    return open_access(claim, set->queue);
}

static cm_claims *set_of(cm_pausable *pausable)
{
    return CM_OWNER(pausable, cm_claims, locks.pausable);
}

static void let_go(cm_pausable *pausable)
{
    cm_turns_hold(set_of(pausable));
    cm_locks_release(&set_of(pausable)->locks);
}

static void take_back(cm_pausable *pausable)
{
    cm_locks_retake(&set_of(pausable)->locks);
}

void cm_claims_allow_pauses(cm_claims *set)
{
    set->may_pause = true;
    set->waiter.may_restart = set->restarts_left > 0;
    set->waiter.row = NULL;
    cm_awaited_init(&set->waiter.awaited);
    set->locks.pausable = (cm_pausable){let_go, take_back};
    cm_held_locks = &set->locks.pausable;
}

static cm_status step_alone(cm_claims *set, cm_claim *claim, cm_claim_step *step)
{
    cm_storage *storage = claim->storage;
    cm_locks one = {.storages = &storage, .count = 1};
    cm_locks_borrow(&one);
    cm_status status = step(set, claim);
    cm_locks_give_back(&one);
    return status;
}

cm_pausable *cm_claims_pause_if_large(const cm_claims *set)
{
    return set->locks.count > FEW_LOCKS ? cm_pause() : NULL;
}

static inline cm_status for_each(cm_claims *set, unsigned need, bool likely_to_pause,
                                 cm_claim_step *step)
{
    if (!(set->needs & need))
        return CM_OK;
    cm_pausable *paused = likely_to_pause ? cm_claims_pause_if_large(set) : NULL;
    cm_status status = CM_OK;
    for (size_t i = 0; i < set->count && status == CM_OK; i++) {
        cm_claim *claim = &set->items[i];
        if (claim->needs & need) {
            set->culprit = i;
            status = paused ? step_alone(set, claim, step) : step(set, claim);
        }
    }
    if (paused)
        cm_resume(paused);
    return status;
}

cm_status cm_claims_for_each(cm_claims *set, bool likely_to_pause, cm_claim_step *step)
{
    return for_each(set, CM_NEEDS_STEP, likely_to_pause, step);
}

static cm_status ensure_side(cm_claims *set, cm_claim *claim)
{
    return cm_side_ensure(claim->storage,
                          claim->needs & CM_NEEDS_ZEROS ? claim->zeros_side : claim->side,
                          set->queue);
}

static cm_status promise_paints(cm_claims *set, cm_claim *claim)
{
    cm_ranges *ranges = &claim->storage->ranges;
    uint32_t paints = (uint32_t)__builtin_popcount(claim->needs & CM_NEEDS_STATES);
    if (claim->boxes) /* only a fetch can make further spans need paint */
        paints *= count_spans_with(claim, set->needs & CM_NEEDS_BYTES ? CM_ANY_STATE
                                                                      : states_to_paint(claim));
    else if (cm_ranges_is_whole(ranges, claim->bounds))
        return CM_OK;
    CM_TRY(cm_ranges_promise(ranges, paints));
    claim->paints = paints;
    return CM_OK;
}

void cm_claims_paint_every_write(cm_claims *set)
{
    for (cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        if (claim->outcome != CM_STAYS && !claim->intent) {
            claim->needs |= CM_NEEDS_PAINT;
            set->needs |= CM_NEEDS_PAINT;
        }
}

static cm_status find_strays(cm_claims *set, cm_claim *claim)
{
    return cm_strays_find(claim, set->queue);
}

static cm_status excuse(cm_claims *set, cm_claim *claim)
{
    (void)set;
    cm_strays_begin_claim(claim);
    return CM_OK;
}

bool cm_claims_zero_on_both_sides(const cm_claims *set)
{
    unsigned sides = 0;
    for (size_t i = 0; set->needs & CM_NEEDS_ZEROS && i < set->count; i++)
        sides |= set->items[i].needs & CM_NEEDS_ZEROS ? set->items[i].zeros_side : 0;
    return sides == (CM_HOST | CM_DEVICE);
}

static cm_status fetch_zeros_too(cm_claims *set, cm_claim *claim)
{
    claim->needs |= claim->fetches ? CM_NEEDS_FETCH : 0;
    set->needs |= claim->needs;
    return CM_OK;
}

cm_status cm_claims_reserve(cm_claims *set)
{
    if (set->needs & CM_NEEDS_TURN)
        return CM_AGAIN;
    if (cm_claims_zero_on_both_sides(set))
        for_each(set, CM_NEEDS_ZEROS, false, fetch_zeros_too);
    if (set->needs & CM_NEEDS_BYTES)
        cm_claims_paint_every_write(set);
    cm_claims_allow_pauses(set);
    CM_TRY(for_each(set, CM_NEEDS_CHECK, true, find_strays));
    CM_TRY(for_each(set, CM_NEEDS_SIDE | CM_NEEDS_ZEROS, set->count > 64, ensure_side));
    for_each(set, CM_NEEDS_CHECK, false, excuse);
    return for_each(set, CM_NEEDS_STATES, false, promise_paints);
}

static cm_status fetch_span(cm_claims *set, const cm_claim *claim, cm_span span)
{
    cm_storage *storage = claim->storage;
    if (claim->needs & CM_NEEDS_ZEROS && cm_lacks_zeros(storage, span)) {
        cm_states stale = claim->fetches ? cm_stale_on(storage, claim->side) : 0;
        CM_TRY(cm_zeros_write(storage, claim->zeros_side, span, stale, set->queue));
        cm_validity_change(storage, claim->zeros_side, span, CM_BECOMES_WRITTEN);
    }
    return claim->needs & CM_NEEDS_FETCH
               ? cm_validity_refresh(storage, claim->side, span, set->queue, &set->waiter)
               : CM_OK;
}

static cm_status fetch(cm_claims *set, cm_claim *claim)
{
    size_t count;
    for (const cm_span *span = cm_claim_spans(claim, &count); count-- > 0; span++)
        CM_TRY(fetch_span(set, claim, *span));
    return CM_OK;
}

cm_status cm_claims_fetch(cm_claims *set)
{
    return for_each(set, CM_NEEDS_BYTES, true, fetch);
}

static cm_status fetch_if_read(cm_claims *set, cm_claim *claim)
{
    return claim->writes ? CM_OK : fetch(set, claim);
}

cm_status cm_claims_fetch_reads(cm_claims *set)
{
    return for_each(set, CM_NEEDS_BYTES, true, fetch_if_read);
}

static cm_uses *uses_of(const cm_claim *claim)
{
    return &cm_side_block(claim->storage, claim->side)->uses;
}

static cm_status order(cm_claims *set, cm_claim *claim)
{
    return set->queue ? cm_uses_order_boxes(uses_of(claim), &claim->bytes, claim->boxes,
                                            claim->writes, set->queue)
                      : cm_waiter_await(&set->waiter, claim->storage, uses_of(claim), &claim->bytes,
                                        claim->writes);
}

cm_status cm_claims_order(cm_claims *set)
{
    return for_each(set, CM_NEEDS_ORDER, false, order);
}

cm_status cm_claims_stamp(cm_claims *set, cm_stamp *stamp)
{
    cm_status status = CM_OK;
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        status = cm_first_failure(status, cm_uses_add_boxes(uses_of(claim), &claim->bytes,
                                                            claim->boxes, claim->writes, stamp));
    return status;
}

cm_status cm_claims_record(cm_claims *set)
{
    cm_stamp stamp;
    cm_status status = cm_stamp_begin(&stamp, set->queue);
    status = cm_first_failure(status, cm_claims_stamp(set, &stamp));
    cm_stamp_end(&stamp);
    return status;
}

static cm_status paint(cm_claims *set, cm_claim *claim)
{
    (void)set;
    size_t count;
    for (const cm_span *span = cm_claim_spans(claim, &count);
         claim->needs & CM_NEEDS_PAINT && count-- > 0; span++)
        if (claim->open && claim->open->old_states)
            cm_validity_change_sparing(claim->storage, claim->side, *span, claim->outcome);
        else if (!claim->boxes ||
                 cm_validity_would_change(claim->storage, claim->side, *span, claim->outcome))
            cm_validity_change(claim->storage, claim->side, *span, claim->outcome);
    if (claim->needs & CM_NEEDS_CHECK && claim->open) {
        cm_check_access_began(claim);
        cm_strays_prepare(claim);
    }
    return CM_OK;
}

static cm_status hide(cm_claims *set, cm_claim *claim)
{
    if (claim->open)
        cm_lag_hide(set, claim);
    return CM_OK;
}

/* It goes on after a failure, since all hidden bytes must come back. */
static cm_status lend(cm_claims *set, cm_claim *claim)
{
    if (claim->open) {
        set->lending = cm_first_failure(set->lending, cm_lag_restore(claim, set->queue));
        cm_strays_lend(claim, set->queue);
    }
    return CM_OK;
}

static cm_status lend_all(cm_claims *set)
{
    if (set->queue) {
        for_each(set, CM_NEEDS_CHECK, true, hide);
        cm_lag_delay(set);
    }
    set->lending = CM_OK;
    for_each(set, CM_NEEDS_CHECK, true, lend);
    return set->lending;
}

cm_status cm_claims_paint(cm_claims *set)
{
    for_each(set, CM_NEEDS_PAINT | CM_NEEDS_CHECK, cm_checking(), paint);
    return set->needs & CM_NEEDS_CHECK ? lend_all(set) : CM_OK;
}

/* Ordering comes first, since the host can start again only until bytes have moved. */
cm_status cm_claims_make_ready(cm_claims *set)
{
    CM_TRY(cm_claims_reserve(set));
    CM_TRY(cm_claims_order(set));
    CM_TRY(cm_claims_fetch(set));
    CM_TRY(set->queue ? CM_OK : cm_list_error_take(set->items->storage));
    return cm_claims_paint(set);
}

static cm_status end_excuse(cm_claims *set, cm_claim *claim)
{
    cm_strays_end_claim(claim, set->queue);
    return CM_OK;
}

static void end_excuses(cm_claims *set, cm_status status)
{
    if (status == CM_OK)
        for_each(set, CM_NEEDS_CHECK, true, end_excuse);
    else
        for (cm_claim *claim = set->items; claim < set->items + set->count; claim++)
            cm_strays_abandon_claim(claim);
}

bool cm_claims_wind_up(cm_claims *set, cm_status *status)
{
    bool again = *status == CM_AGAIN;
    if (set->needs & CM_NEEDS_CHECK)
        end_excuses(set, *status);
    if (*status != CM_OK || set->needs & CM_NEEDS_STATES)
        for (cm_claim *claim = set->items; claim < set->items + set->count; claim++) {
            if (claim->paints)
                cm_ranges_redeem(&claim->storage->ranges, claim->paints);
            if (claim->open && *status != CM_OK)
                cm_opens_remove(claim->storage, claim->open);
        }
    if (again && set->needs & CM_NEEDS_TURN) {
        cm_turns_queue(set);
        return true;
    }
    const cm_spiller *spiller = set->may_pause ? cm_spilling() : NULL;
    if (spiller)
        spiller->note(set, *status);
    if (set->is_held)
        cm_turns_end(set);
    cm_locks_release(&set->locks);
    set->locks.count = 0;
    if (!set->may_pause)
        return false;

    cm_held_locks = NULL;
    set->restarts_left--;
    again |= spiller && spiller->follow_up(set, *status);
    cm_status waited = cm_waiter_finish(&set->waiter);
    if (again || *status == CM_OK)
        *status = waited;
    return again && waited == CM_OK;
}
