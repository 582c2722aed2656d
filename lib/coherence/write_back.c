#include "coherence/write_back.h"

#include "coherence/capacity.h"
#include "coherence/claims.h"
#include "coherence/flow.h"
#include "memory/foreign.h"
#include "memory/sources.h"
#include "storage/conflicts.h"
#include "storage/current.h"
#include "storage/life.h"
#include "storage/opens.h"
#include "storage/sharing.h"

bool cm_write_back_is_due(cm_storage *storage)
{
    if (!storage->orphaned || !storage->exposures || storage->is_in_transit ||
        !cm_wraps_memory(storage))
        return false;
    storage->is_in_transit = !cm_opens_any_on(storage, CM_DEVICE);
    return storage->is_in_transit;
}

static bool overlaps(cm_open *open, const void *span)
{
    return cm_span_overlaps(cm_grid_bounds(&open->bytes), *(const cm_span *)span);
}

/* It leaves out what the host is still writing, or holds in a snapshot. */
static cm_status refresh_around_accesses(cm_storage *storage, cm_side side, cm_span span)
{
    unsigned kinds = side == CM_HOST ? CM_OPEN_SNAPSHOTS : CM_OPEN_WRITES;
    for (const cm_open *open; (open = cm_opens_find(storage, kinds, span, overlaps, &span));) {
        cm_span held = cm_grid_bounds(&open->bytes);
        held = (cm_span){cm_max(held.start, span.start), cm_min(held.end, span.end)};
        storage->has_lost_writes |= cm_is_stale(storage, side, held);
        CM_TRY(refresh_around_accesses(storage, side, (cm_span){span.start, held.start}));
        span.start = held.end;
    }
    if (!cm_is_stale(storage, side, span))
        return CM_OK;
    cm_part part = {.storage = storage, .shape = cm_shape_of(span)};
    cm_endpoint target = cm_side_endpoint(&part, side),
                source = cm_side_endpoint(&part, cm_other(side));
    return cm_flow_run(&(cm_flow){&target, &source, .only = cm_stale_on(storage, side)});
}

/* Borrowed memory is the caller's again as soon as the last host access ends. */
static cm_status finish_with(cm_storage *storage, cm_side side)
{
    cm_block *block = cm_own_block(storage, side);
    cm_status status = refresh_around_accesses(storage, side, cm_whole(storage));
    cm_sharing_forget(storage);
    if (storage->open_count == 0)
        return status;
    status = cm_first_failure(status, cm_block_await(block));
    cm_pausable *paused = cm_pause();
    cm_foreign_detach(block);
    cm_resume(paused);
    return status;
}

void cm_end_orphan(cm_storage *storage)
{
    if (!storage->is_in_transit) {
        cm_storage_end(storage);
        return;
    }
    cm_locks one = {.storages = &storage, .count = 1};
    cm_locks_borrow(&one);
    const cm_block *shadow = storage->host_block;
    cm_side side = shadow && shadow->kind == CM_BLOCK_WRAPPED ? CM_HOST : CM_DEVICE;
    cm_blame(finish_with(storage, side), "cm_buffer_decref", storage->owner->name);
    storage->is_in_transit = false;
    bool is_over = cm_storage_is_over(storage);
    cm_locks_give_back(&one);
    if (is_over)
        cm_storage_end(storage);
}

cm_status cm_write_back_require_complete(const cm_storage *storage)
{
    if (storage->has_lost_writes)
        return cm_fail(CM_ERROR_INVALID,
                       "the buffer was dropped during a host access, so the memory that it wraps "
                       "lacks the latest bytes there; release before the last decref");
    return CM_OK;
}
