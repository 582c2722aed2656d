/* A select writes to spare blocks, which then take the columns' places. Columns move in *groups*,
 * one after another, and a group's old blocks are the next one's spares. So small columns are one
 * launch, and large ones need one spare between them.
 *
 * Checking mode watches each old block for stray writes, so there no column inherits another's. If
 * memory is too short for that, all copy back. */
#include "batch/columns_memory.h"

#include "coherence/poison.h"
#include "memory/cache.h"
#include "memory/scratch.h"
#include "memory/withheld.h"
#include "storage/sides.h"
#include "storage/skipped.h"

#define SPARES_OF_A_GROUP (32 * CM_MIB)

/* Each column's kernel reads the list, which is quick across the bus only while it is short. */
#define LONGEST_PINNED_LIST (4 * CM_KIB)

enum {
    LOOKS = 4 * CM_COLUMNS_OF_A_LAUNCH /* at earlier columns, for a spare */
};

static cm_status take_growth(cm_claims *set, cm_claim *claim)
{
    cm_column_work *work = cm_column_work_of(set, claim);
    return work->growth.storage ? cm_relocation_take(&work->growth, set->queue) : CM_OK;
}

static cm_block *leftover_of(const cm_column_work *work)
{
    if (work->side != CM_DEVICE || work->passes_on || (cm_checking() && work->swaps))
        return NULL;
    if (work->swaps && (cm_is_leased(work->source) || cm_lease_hides_work(work->source)))
        return NULL; /* a graph or a borrower may still write to it */
    return work->swaps ? work->source : work->copies_back ? work->target : NULL;
}

/* A block that stays must be as good a fit as the cache's would be. */
static cm_block *inherit(cm_columns_call *call, const cm_column_work *heir, cm_block_kind kind,
                         size_t size)
{
    if (cm_checking() && heir->swaps)
        return NULL;
    size_t largest = heir->swaps ? cm_bins_largest(size) : SIZE_MAX;
    for (size_t i = call->group_start; i-- > 0 && call->group_start - i <= LOOKS;) {
        cm_block *block = leftover_of(&call->work[i]);
        if (block && block->kind == kind && block->size >= size && block->size <= largest) {
            call->work[i].passes_on = true;
            return block;
        }
    }
    return NULL;
}

static cm_status find_spare(cm_columns_call *call, cm_column_work *work)
{
    const cm_storage *storage = work->storage;
    work->copies_back =
        cm_keeps_address(storage) || work->home == CM_HOST || (cm_checking() && call->is_frugal);
    work->swaps = !work->copies_back;
    size_t capacity = work->growth.storage ? work->growth.capacity : storage->capacity;
    size_t size = work->swaps ? cm_side_bytes(capacity) : cm_column_spare_size(work);
    size_t number = (size_t)(work - call->work);
    call->spare_bytes += size;
    if (call->is_frugal || call->spare_bytes > SPARES_OF_A_GROUP ||
        number - call->group_start >= CM_COLUMNS_OF_A_LAUNCH) {
        work->begins_group = true;
        call->group_start = number;
        call->spare_bytes = size;
    }
    work->target = inherit(call, work, work->swaps ? work->source->kind : CM_BLOCK_DEVICE, size);
    if (work->target)
        return CM_OK;
    CM_TRY(work->swaps
               ? cm_side_take(storage, CM_DEVICE, capacity, &call->queue, &work->taken)
               : cm_cache_take(CM_BLOCK_DEVICE, call->device, size, &call->queue, &work->taken));
    work->target = work->taken;
    if (cm_checking() && work->swaps)
        cm_check_arm_block(work->target, work->new_size);
    return CM_OK;
}

/* The host moves one column at a time, so a temporary serves all that it is large enough for. */
static cm_status find_host_temporary(cm_columns_call *call, cm_column_work *work)
{
    work->copies_back = true;
    for (const cm_column_work *other = work; other > call->work && work - other < LOOKS;)
        if ((--other)->side == CM_HOST && other->copies_back &&
            other->target->size >= work->new_size) {
            work->target = other->target;
            return CM_OK;
        }
    CM_TRY(cm_cache_take(CM_BLOCK_PAGEABLE, call->device, work->new_size, NULL, &work->taken));
    work->target = work->taken;
    return CM_OK;
}

static cm_status find_target(cm_claims *set, cm_claim *claim)
{
    cm_columns_call *call = cm_columns_call_of(set);
    cm_column_work *work = cm_column_work_of(set, claim);
    if (work->side == CM_EITHER_SIDE)
        return CM_OK;
    if (call->list.list_storage) {
        cm_index_list list;
        CM_TRY(cm_skipped_attach(work->storage, &list, &call->queue));
        CM_TRY(cm_list_error_attach(work->storage, &list, &call->queue));
        work->tally = list.skip_counts[0].mapped;
        work->error = list.error.mapped;
    }
    cm_block *grown = work->growth.blocks[cm_is_single_copy(work->storage) ? CM_HOST : work->home];
    work->source = cm_side_block(work->storage, work->home);
    if (grown && work->side == CM_DEVICE && !grown->place.mapped)
        return cm_fail(CM_ERROR_HOST_MEMORY, "cannot pin %zu bytes for a spilled column",
                       grown->size);
    work->target = grown ? grown : work->source;
    if (grown || call->verb == CM_COLUMNS_REMOVE)
        return CM_OK;
    return work->side == CM_DEVICE ? find_spare(call, work) : find_host_temporary(call, work);
}

static cm_status take_for_list(cm_columns_call *call)
{
    size_t bytes = cm_columns_list_bytes(call);
    if (call->on_device && !call->list.list_storage) {
        if (!(call->pinned_list = cm_scratch_take(&call->queue, bytes)))
            return cm_fail(CM_ERROR_HOST_MEMORY, "no pinned memory for a list of %zu bytes", bytes);
        if (bytes > LONGEST_PINNED_LIST)
            CM_TRY(cm_cache_take(CM_BLOCK_DEVICE, call->device, bytes, &call->queue,
                                 &call->device_list));
    }
    if (call->verb != CM_COLUMNS_REMOVE || cm_columns_rows(call) == 0)
        return CM_OK;
    bytes = cm_pairing_bytes(cm_columns_rows(call));
    if (call->on_device)
        CM_TRY(cm_cache_take(CM_BLOCK_DEVICE, call->device, bytes, &call->queue,
                             &call->pairings[CM_DEVICE]));
    return call->on_host ? cm_cache_take(CM_BLOCK_PAGEABLE, call->device, bytes, NULL,
                                         &call->pairings[CM_HOST])
                         : CM_OK;
}

static cm_status take(cm_columns_call *call, bool is_frugal)
{
    call->is_frugal = is_frugal;
    call->spare_bytes = call->group_start = 0;
    for (cm_column_work *work = call->work; work < call->work + call->count; work++) {
        work->copies_back = work->swaps = work->passes_on = work->begins_group = false;
        if (work->growth.storage && is_frugal)
            work->growth.capacity = work->new_size;
    }
    CM_TRY(cm_columns_for_each(call, take_growth));
    CM_TRY(cm_columns_for_each(call, find_target));
    call->claims.culprit = CM_NO_COLUMN;
    return take_for_list(call);
}

static cm_status undo_growth(cm_claims *set, cm_claim *claim)
{
    cm_relocation_undo(&cm_column_work_of(set, claim)->growth);
    return CM_OK;
}

void cm_columns_undo_growth(cm_columns_call *call)
{
    size_t culprit = call->claims.culprit;
    cm_columns_for_each(call, undo_growth);
    call->claims.culprit = culprit;
}

cm_status cm_columns_take_memory(cm_columns_call *call)
{
    cm_status status = take(call, false);
    if (!cm_is_out_of_memory(status))
        return status;
    cm_columns_undo_growth(call);
    cm_pausable *paused = cm_pause();
    cm_columns_give_memory(call);
    cm_resume(paused);
    return take(call, true);
}

static void give(cm_block **block)
{
    cm_cache_give(*block);
    *block = NULL;
}

void cm_columns_settle_memory(cm_column_work *work)
{
    if (work->swaps)
        work->taken = cm_replace_block(work->storage, CM_DEVICE, work->target);
    else if (work->side == CM_DEVICE && work->copies_back)
        work->taken = work->target;
    if (work->passes_on)
        work->taken = NULL;
    if (work->growth.storage)
        cm_relocation_commit(&work->growth);
}

void cm_columns_give_memory(cm_columns_call *call)
{
    for (cm_column_work *work = call->work; work < call->work + call->count; work++) {
        cm_relocation_end(&work->growth);
        give(&work->taken);
    }
    give(&call->device_list);
    give(&call->pairings[CM_HOST]);
    give(&call->pairings[CM_DEVICE]);
    cm_scratch_give(call->pinned_list);
    call->pinned_list = NULL;
}
