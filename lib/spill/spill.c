#include "spill/spill.h"

#include "coherence/ensure.h"
#include "coherence/turns.h"
#include "memory/budget.h"
#include "memory/cache.h"
#include "memory/limits.h"
#include "memory/slab.h"
#include "memory/sources.h"
#include "memory/withheld.h"
#include "spill/transit.h"
#include "storage/sides.h"

#include <time.h>

enum {
    RETREATS = 16,
    FIRST_NAP_NANOSECONDS = 10000
};

/* Spilling's own claims are no uses. */
static _Thread_local struct {
    bool is_at_work;
    int starved_device; /* from 1: where this thread last found nothing to spill */
} own;

static void begin_work(void)
{
    own.is_at_work = true;
}

static void end_work(void)
{
    own.is_at_work = false;
}

static size_t spare_bytes(int device)
{
    return cm_budget_room(device) + cm_bins_for(CM_BLOCK_DEVICE, device)->bytes;
}

static bool has_room(int device, size_t size)
{
    return spare_bytes(device) >= cm_block_next_charge(device, cm_bins_round(size));
}

/* The cache would hold such a block back, which makes no room. */
static void await_borrowers(cm_block *block)
{
    if (!block || cm_is_leased(block) || !cm_lease_hides_work(block))
        return;
    block->has_unseen_work = true;
    if (cm_block_await(block) == CM_OK)
        cm_lease_end(block);
}

/* False if there is no victim. If the host is out of memory, only those that need none are left. */
static bool spill_one(cm_search *search, cm_block **heir, cm_status *status)
{
    cm_storage *victim = cm_forecast_choose_victim(search);
    if (!victim)
        return false;
    cm_block *block;
    cm_status spilled = cm_transit_out(victim, &block);
    await_borrowers(block);
    if (block && block->is_in_slab && !cm_search_fits(search, block))
        search->opened_slab = block->slab;
    if (heir && block && cm_search_fits(search, block) && !cm_checking() &&
        !cm_lease_hides_work(block))
        *heir = block;
    else
        cm_cache_give(block);
    cm_cache_give_quarantined(NULL);
    bool goes_on = spilled == CM_OK || (spilled == CM_ERROR_HOST_MEMORY && !search->needs_shadow);
    search->needs_shadow |= spilled != CM_OK;
    *status = spilled == CM_OK ? *status : spilled;
    return goes_on;
}

/* A slot makes room for another size only once its whole slab is free. */
static void empty_slab(cm_search *search)
{
    cm_search rest = {search->device, .size = 1, .needs_shadow = search->needs_shadow,
                      .within = search->opened_slab};
    cm_status status = CM_OK;
    for (int i = 1; rest.within && i < CM_MOST_SLOTS && spill_one(&rest, NULL, &status); i++)
        ;
    search->opened_slab = NULL;
}

/* Whether the search passed over another thread's call, which has now had time to end. */
static bool outwait(cm_search *search, int round)
{
    if (!search->met_busy || round >= RETREATS)
        return false;
    search->met_busy = false;
    nanosleep(&(struct timespec){.tv_nsec = (long)FIRST_NAP_NANOSECONDS << round}, NULL);
    return true;
}

/* A call with claims must not wait for others, and retreats instead. */
static cm_status make_room(int device, size_t size, size_t room, cm_block **heir)
{
    if (own.is_at_work)
        return CM_ERROR_DEVICE_MEMORY;
    cm_search search = {device, size, .hands_on = heir};
    cm_block *block = NULL;
    cm_status status = CM_OK;
    begin_work();
    bool goes_on = true;
    for (int naps = 0; goes_on && !block && spare_bytes(device) < room;) {
        goes_on = spill_one(&search, &block, &status) ||
                  (status == CM_OK && !cm_turns_holds_any() && outwait(&search, ++naps));
        empty_slab(&search);
    }
    end_work();
    own.starved_device = device + 1;
    if (block)
        *heir = block;
    if (block || goes_on || spare_bytes(device) >= room)
        return CM_OK;
    if (status == CM_OK)
        return CM_ERROR_DEVICE_MEMORY;
    cm_note_subject("spilling");
    return status;
}

/* Where the cache could make room, that takes a wait, which is left to the call that must. */
static cm_block *find_early(int device, size_t size, const cm_queue *queue)
{
    cm_block *block = cm_cache_try_take(CM_BLOCK_DEVICE, device, size, queue);
    cm_search search = {device, cm_bins_round(size), .hands_on = true, .is_early = true};
    cm_status status = CM_OK;
    if (!block && !has_room(device, search.size))
        spill_one(&search, &block, &status);
    return block;
}

/* No call must have a source on the device, so none else would empty the cache for it. */
static cm_block *find_free(int device, size_t size, const cm_queue *queue)
{
    cm_block *block = cm_cache_try_take(CM_BLOCK_DEVICE, device, size, queue);
    if (block || !has_room(device, size))
        return block;
    cm_limits_empty(cm_bins_for(CM_BLOCK_DEVICE, device));
    return cm_cache_try_take(CM_BLOCK_DEVICE, device, size, queue);
}

static void look_ahead(int device)
{
    cm_want want;
    for (cm_storage *due; !cm_checking() && (due = cm_forecast_choose_due(device, &want));) {
        cm_transit_in(due, want, find_early);
        cm_forecast_end_arrival(device);
    }
    for (cm_storage *source;
         !cm_checking() && (source = cm_forecast_choose_source(device, has_room));) {
        cm_transit_in(source, CM_WANTS_BYTES, find_free);
        cm_forecast_end_arrival(device);
    }
}

/* The call has let go of its storages, and all others that could be spilled have been. So this
 * spills its own, more each time, and the next attempt uses them where they are if it can. It also
 * outwaits other threads' calls. The first time, it is enough to be frugal. */
static bool retreat(cm_claims *set, int device)
{
    int round = set->retreats++;
    if (round == 0 || round >= RETREATS)
        return round == 0;
    cm_search search = {.device = device, .size = 1};
    cm_status status = CM_OK;
    size_t spilled = 0;
    while (spilled < (size_t)1 << (round - 1) && spill_one(&search, NULL, &status) &&
           status == CM_OK)
        spilled++;
    cm_limits_empty(cm_bins_for(CM_BLOCK_DEVICE, device));
    return status == CM_OK && (outwait(&search, round) || spilled > 0);
}

static void note(const cm_claims *set, cm_status status)
{
    if (own.is_at_work)
        return;
    for (size_t i = 0; i < set->locks.count; i++)
        cm_forecast_file(set->locks.storages[i]);
    if (status == CM_OK && set->queue)
        cm_forecast_note_uses(set);
}

static bool follow_up(cm_claims *set, cm_status status)
{
    if (own.is_at_work)
        return false;
    int starved = own.starved_device;
    own.starved_device = 0;
    begin_work();
    if (status == CM_OK && set->queue)
        look_ahead(set->queue->device);
    bool again = status == CM_ERROR_DEVICE_MEMORY && starved && retreat(set, starved - 1);
    end_work();
    return again;
}

void cm_spill_start(void)
{
    static const cm_spiller spiller = {make_room, note, follow_up, cm_forecast_forget};
    if (cm_has_budget() && !cm_spilling())
        cm_spiller_in_force = &spiller;
}

void cm_spill_stop(void)
{
    cm_spiller_in_force = NULL;
}

cm_status cm_spill_provide(cm_storage *storage)
{
    size_t size = cm_side_bytes(storage->capacity);
    bool must_stay =
        cm_is_single_copy(storage) || storage->exposed || storage->flags & CM_BUFFER_RESIDENT;
    if (must_stay)
        return cm_side_provide(storage);
    CM_TRY(cm_budget_allow(storage->device, size));
    cm_status status =
        has_room(storage->device, size) ? cm_side_provide(storage) : CM_ERROR_DEVICE_MEMORY;
    storage->has_spilled = status == CM_ERROR_DEVICE_MEMORY;
    CM_TRY(storage->has_spilled ? CM_OK : status);
    cm_mutex_lock(&storage->lock);
    status = cm_forecast_file(storage);
    cm_unlock(storage);
    return status;
}
