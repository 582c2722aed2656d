#include "spill/transit.h"

#include "base/totals.h"
#include "coherence/capacity.h"
#include "coherence/claims.h"
#include "coherence/ensure.h"
#include "memory/withheld.h"
#include "storage/life.h"
#include "transfer/devices.h"

typedef struct transit {
    cm_storage *storage, *locked;
    cm_claims set;
    cm_claim claim;
    cm_queue queue;
} transit;

static cm_storage *storage_at(const void *own, size_t unused)
{
    (void)unused;
    return ((const transit *)own)->storage;
}

static void begin(transit *own)
{
    cm_claims_init(&own->set, &own->claim, &own->locked);
    cm_claims_lock(&own->set, storage_at, own, 1);
}

/* No other call has claims on the storage, so this one needs no turn. */
static cm_status claim(transit *own, cm_side to)
{
    own->claim = (cm_claim){.storage = own->storage, .side = CM_EITHER_SIDE, .exclusive = true};
    CM_TRY(cm_claims_admit(&own->set, &own->claim));
    cm_claims_allow_pauses(&own->set);
    return CM_PAUSED(cm_spill_queue(own->storage->device, to, &own->queue));
}

static cm_status end(transit *own, cm_status status)
{
    cm_storage *storage = own->storage;
    cm_claims_end(&own->set, &status);
    cm_mutex_lock(&storage->lock);
    storage->is_in_transit = false;
    bool is_over = cm_storage_is_over(storage);
    cm_unlock(storage);
    if (is_over) /* another call is under way on this thread */
        cm_storage_postpone_end(storage);
    return status;
}

/* So that cm_buffer_wait() still covers the kernels that read the device side. */
static cm_status pass_uses_to_shadow(transit *own)
{
    cm_block *device = cm_used_block(own->storage, CM_DEVICE), *shadow = own->storage->host_block;
    if (!device || !shadow || cm_uses_prune(&device->uses))
        return CM_OK;
    CM_TRY(cm_uses_order(&device->uses, &cm_all_bytes, true, &own->queue));
    cm_stamp stamp;
    cm_status status = cm_stamp_begin(&stamp, &own->queue);
    status = cm_first_failure(status, cm_uses_add(&shadow->uses, &cm_all_bytes, false, &stamp));
    cm_stamp_end(&stamp);
    return status;
}

static cm_status move_out(transit *own, cm_block **block)
{
    cm_storage *storage = own->storage;
    CM_TRY(claim(own, CM_HOST));
    if (cm_is_stale(storage, CM_HOST, cm_whole(storage))) {
        CM_TRY(cm_side_ensure(storage, CM_HOST, NULL));
        CM_TRY(cm_validity_refresh_in_portions(storage, CM_HOST, &own->queue));
    }
    CM_TRY(pass_uses_to_shadow(own));
    if (cm_is_leased(storage->device_block)) /* a capture came during a pause */
        return CM_OK;
    cm_validity_drop_side(storage, CM_DEVICE);
    *block = cm_replace_block(storage, CM_DEVICE, NULL);
    storage->has_spilled = true;
    cm_total_add(CM_COUNT_SPILLS, 1);
    cm_add(&storage->owner->traffic.row->spills, 1);
    return cm_forecast_file(storage);
}

cm_status cm_transit_out(cm_storage *storage, cm_block **block)
{
    transit own = {.storage = storage};
    *block = NULL;
    begin(&own);
    return end(&own, cm_may_spill(storage) ? move_out(&own, block) : CM_OK);
}

static cm_status move_in(transit *own, cm_want want, cm_block_finder *find)
{
    cm_storage *storage = own->storage;
    CM_TRY(claim(own, CM_DEVICE));
    size_t capacity = storage->capacity;
    cm_pausable *paused = cm_pause();
    cm_block *block = find(storage->device, capacity, &own->queue);
    cm_resume(paused);
    if (!block)
        return CM_OK;
    storage->device_block = block;
    CM_TRY(cm_forecast_file(storage));
    if (want != CM_WANTS_BYTES || !storage->host_block || !storage->host_block->place.mapped)
        return CM_OK;
    return cm_validity_refresh_in_portions(storage, CM_DEVICE, &own->queue);
}

/* A failure leaves the work to the call that needs the storage. */
void cm_transit_in(cm_storage *storage, cm_want want, cm_block_finder *find)
{
    transit own = {.storage = storage};
    begin(&own);
    bool is_free = cm_is_spilled(storage) && !storage->held && storage->open_count == 0;
    end(&own, is_free ? move_in(&own, want, find) : CM_OK);
}
