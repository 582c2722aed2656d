#include "batch/run.h"

#include "coherence/store.h"
#include "coherence/zeros.h"
#include "storage/skipped.h"

#include <string.h>

static cm_storage *storage_of(const cm_batch *batch, uint32_t stake)
{
    return cm_batch_storage(batch, batch->stakes[stake].member);
}

/* The claim starts out zero. */
static void describe(const cm_run *run, const cm_stake *stake, cm_claim *claim)
{
    const cm_batch *batch = run->batch;
    const cm_member *member = &batch->members[stake->member];
    cm_storage *storage = cm_batch_storage(batch, stake->member);
    claim->storage = storage;
    claim->bytes = stake->bytes;
    claim->bounds = cm_grid_bounds(&stake->bytes);
    claim->boxes = stake->boxes;
    claim->side = CM_EITHER_SIDE;
    claim->reads = !cm_role_writes(stake->role);
    if (cm_role_is_open_ended(stake->role)) {
        claim->bounds.end = cm_window(member->buffer, storage).end;
        claim->bytes.width = cm_span_size(claim->bounds);
    }
    claim->is_listed = stake->moved < cm_span_size(claim->bounds) && stake->bytes.rows == 1;

    bool has_device_side = cm_side_block(storage, CM_DEVICE);
    if (cm_role_writes(stake->role)) {
        bool lands_on_device =
            cm_lives_on_device(storage) || batch->members[member->root].lands_on_device;
        claim->side = lands_on_device && !cm_claims_leave_spilled(&run->claims, storage) ? CM_DEVICE
                                                                                         : CM_HOST;
        claim->outcome = CM_BECOMES_NEWER;
        claim->writes = true;
        claim->fetches = stake->role != CM_ROLE_OVERWRITTEN;
    } else if (stake->role == CM_ROLE_INDICES) {
        claim->side = CM_DEVICE;
        claim->fetches = true;
    } else if (stake->role == CM_ROLE_GATHERED &&
               (has_device_side || !cm_side_block(storage, CM_HOST))) {
        claim->side = CM_DEVICE; /* as in cm_buffer_copy(), one side must have all the bytes */
        claim->fetches =
            cm_is_stale(storage, CM_HOST, claim->bounds) || cm_lacks_zeros(storage, claim->bounds);
    }
}

static bool is_aligned(const cm_storage *storage, size_t alignment)
{
    for (cm_side side = CM_HOST; alignment > 1 && side <= CM_DEVICE; side++) {
        const cm_block *block = cm_own_block(storage, side);
        if (block && (uintptr_t)block->place.address & (alignment - 1))
            return false;
    }
    return true;
}

static cm_status require_alignment(const cm_batch *batch, const cm_entry *entry)
{
    size_t element = entry->combine == CM_COMBINE_REPLACE ? 1 : cm_type_size(entry->type);
    for (int leg = CM_TARGET; leg <= CM_SOURCE; leg++)
        if (!is_aligned(storage_of(batch, entry->legs[leg].stake), element))
            return cm_fail(CM_ERROR_INVALID, "the %s's memory is not aligned to %zu bytes",
                           leg == CM_TARGET ? "target" : "source", element);
    return CM_OK;
}

static cm_status require_fit(const cm_batch *batch, uint32_t stake, size_t needed, const char *what)
{
    size_t size = storage_of(batch, stake)->ranges.size;
    if (needed > size)
        return cm_fail(CM_ERROR_RANGE,
                       "the %s no longer fits: it needs %zu bytes, and its buffer has %zu", what,
                       needed, size);
    return CM_OK;
}

static cm_status require_list(const cm_batch *batch, const cm_leg *leg)
{
    CM_TRY(require_fit(batch, leg->list_stake, cm_leg_list(leg).end, "index list"));
    cm_storage *list = storage_of(batch, leg->list_stake);
    int device = storage_of(batch, leg->stake)->device;
    if (list->device != device)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is on device %d, not on device %d",
                       list->device, device);
    const cm_block *block = cm_side_block(list, CM_DEVICE);
    if (((block ? (uintptr_t)block->place.mapped : 0) + leg->list_start) % leg->shape.list.size)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is not aligned to %d bytes",
                       leg->shape.list.size);
    return CM_OK;
}

static cm_status require_entry(const cm_batch *batch, const cm_entry *entry)
{
    for (int i = CM_TARGET; i <= CM_SOURCE; i++) {
        const cm_leg *leg = &entry->legs[i];
        bool is_listed = cm_leg_has_index_buffer(leg);
        CM_TRY(require_fit(batch, leg->stake,
                           is_listed ? leg->shape.grid.offset : leg->shape.bounds.end,
                           i == CM_TARGET ? "target region" : "source region"));
        CM_TRY(is_listed ? require_list(batch, leg) : CM_OK);
    }
    return require_alignment(batch, entry);
}

/* The stakes usually show that all is well, with no look at each entry. */
cm_status cm_batch_require_storages(const cm_batch *batch, cm_culprit *culprit)
{
    bool is_sound = !batch->has_odd_lists;
    for (uint32_t i = 0; is_sound && i < batch->stake_count; i++) {
        const cm_storage *storage = storage_of(batch, i);
        is_sound = batch->stakes[i].needed <= storage->ranges.size &&
                   is_aligned(storage, batch->stakes[i].alignment) &&
                   (!batch->has_index_buffers || storage->device == storage_of(batch, 0)->device);
    }
    if (is_sound)
        return CM_OK;
    CM_EACH_ENTRY (entry, batch) {
        cm_status status = require_entry(batch, entry);
        if (status != CM_OK)
            return cm_batch_blame(batch, entry, status, culprit);
    }
    return CM_OK;
}

/* Whether the leg's share of a claim is refused too. */
static bool is_busy(const cm_claim *claim, const cm_leg *leg, bool for_list)
{
    cm_grid bytes = for_list ? cm_grid_of(cm_leg_list(leg)) : cm_shape_footprint(&leg->shape);
    if (!for_list && cm_leg_has_index_buffer(leg))
        bytes.width = claim->bounds.end - bytes.offset;
    return cm_opens_allow_call(claim->storage, claim->side, &bytes, claim->writes) != CM_OK ||
           (claim->side == CM_HOST && claim->fetches &&
            cm_opens_allow_download(claim->storage, cm_grid_bounds(&bytes)) != CM_OK);
}

static cm_status blame_stake(cm_run *run, size_t stake, cm_status status)
{
    const cm_claim *claim = &run->claims.items[stake];
    CM_EACH_ENTRY (entry, run->batch)
        for (const cm_leg *leg = entry->legs; leg < entry->legs + 2; leg++)
            if ((leg->stake == stake || leg->list_stake == stake) &&
                (status != CM_ERROR_BUSY || is_busy(claim, leg, leg->list_stake == stake)))
                return cm_run_blame(run, entry, status);
    return status;
}

static cm_status make_tally(cm_claims *set, cm_claim *claim)
{
    const cm_stake *stake = &CM_OWNER(set, cm_run, claims)->batch->stakes[claim - set->items];
    cm_index_list list;
    CM_TRY(stake->error_slot ? cm_list_error_attach(claim->storage, &list, set->queue) : CM_OK);
    return cm_role_is_open_ended(stake->role) ? cm_skipped_attach(claim->storage, &list, set->queue)
                                              : CM_OK;
}

/* A buffer's first tally may take a pause, which is too dear with all locks of a large batch. */
static cm_status make_tallies(cm_run *run)
{
    cm_claims *set = &run->claims;
    for (size_t i = 0; i < run->batch->stake_count; i++)
        if ((cm_role_is_open_ended(run->batch->stakes[i].role) &&
             !set->items[i].storage->owner->skipped) ||
            (run->batch->stakes[i].error_slot && !set->items[i].storage->list_error)) {
            set->items[i].needs |= CM_NEEDS_STEP;
            set->needs |= CM_NEEDS_STEP;
        }
    return cm_claims_for_each(set, true, make_tally);
}

/* An open-ended stake's further slots. */
static cm_status attach_tallies(cm_run *run, size_t stake)
{
    const cm_claim *claim = &run->claims.items[stake];
    char **slots = &run->slots[run->batch->stakes[stake].slot];
    cm_index_list list;
    CM_TRY(cm_skipped_attach(claim->storage, &list, &run->queue));
    slots[CM_SLOT_END] = (char *)claim->bounds.end;
    for (int i = 0; i < 2; i++)
        slots[CM_SLOT_SKIP_COUNTS + i] = (char *)list.skip_counts[i].mapped;
    return CM_OK;
}

cm_status cm_run_claim(cm_run *run)
{
    const cm_batch *batch = run->batch;
    cm_claims *set = &run->claims;
    CM_TRY(cm_batch_require_storages(batch, &run->culprit));
    memset(set->items, 0, batch->stake_count * sizeof *set->items);
    for (size_t i = 0; i < batch->stake_count; i++) {
        describe(run, &batch->stakes[i], &set->items[i]);
        cm_status status = cm_claims_admit(set, &set->items[i]);
        if (status != CM_OK)
            return blame_stake(run, i, status);
    }
    cm_status status = cm_claims_reserve(set);
    if (status == CM_OK && batch->has_index_buffers)
        status = make_tallies(run);
    if (status != CM_OK)
        return status == CM_AGAIN ? status : blame_stake(run, set->culprit, status);
    for (size_t i = 0; batch->has_index_buffers && i < batch->stake_count; i++) {
        CM_TRY(cm_role_is_open_ended(batch->stakes[i].role) ? attach_tallies(run, i) : CM_OK);
        if (batch->stakes[i].error_slot)
            run->slots[batch->stakes[i].error_slot] =
                set->items[i].storage->list_error->place.mapped;
    }
    return CM_OK;
}

cm_part cm_run_part(const cm_run *run, const cm_entry *entry, int which)
{
    const cm_leg *leg = &entry->legs[which];
    const cm_claim *claim = cm_run_claim_of(run, leg);
    cm_part part = {.storage = claim->storage, .shape = leg->shape};
    if (!cm_leg_has_index_buffer(leg))
        return part;

    const cm_grid *grid = &leg->shape.grid;
    cm_index_list *list = &part.shape.list;
    size_t room = claim->bounds.end - grid->offset;
    part.shape.bounds.end = claim->bounds.end;
    part.list_storage = run->claims.items[leg->list_stake].storage;
    part.list_span = cm_leg_list(leg);
    list->limit = room < grid->width ? 0 : (room - grid->width) / grid->row_pitch + 1;
    list->indices = cm_side_address(part.list_storage, CM_DEVICE) + leg->list_start;
    list->device = part.list_storage->device;
    /* These have their memory by now. */
    cm_storage *written = cm_run_claim_of(run, &entry->legs[CM_TARGET])->storage;
    cm_skipped_attach(part.storage, list, &run->queue);
    cm_list_error_attach(written, list, &run->queue);
    part.list_error = written->list_error;
    return part;
}

static cm_status step_alone(const cm_run *run, const cm_entry *entry, cm_entry_step *step,
                            void *context)
{
    cm_storage *storages[4];
    cm_locks own = {.storages = storages};
    for (const cm_leg *leg = entry->legs; leg < entry->legs + 2; leg++) {
        storages[own.count++] = cm_run_claim_of(run, leg)->storage;
        if (cm_leg_has_index_buffer(leg))
            storages[own.count++] = run->claims.items[leg->list_stake].storage;
    }
    cm_locks_borrow(&own);
    cm_status status = step(context, entry);
    cm_locks_give_back(&own);
    return status;
}

cm_status cm_run_for_each(const cm_run *run, cm_entry_step *step, void *context)
{
    cm_pausable *paused = cm_claims_pause_if_large(&run->claims);
    cm_status status = CM_OK;
    CM_EACH_ENTRY (entry, run->batch)
        if ((status = paused ? step_alone(run, entry, step, context) : step(context, entry)) !=
            CM_OK)
            break;
    cm_resume(paused);
    return status;
}
