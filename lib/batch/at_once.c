#include "batch/at_once.h"

#include "base/totals.h"
#include "memory/scratch.h"

#include <string.h>

/* The bus sets the pace once it carries one part in this many of the bytes. */
enum {
    BUS_SHARE = 32
};

static const cm_place *place_of(const cm_claim *claim)
{
    return &cm_claimed_block(claim)->place;
}

static bool can_read(const cm_claim *claim, cm_side side)
{
    const cm_block *block = cm_used_block(claim->storage, side);
    return block && block->place.mapped &&
           ((claim->fetches && side == CM_DEVICE) ||
            !cm_claim_has(claim, cm_stale_on(claim->storage, side)));
}

/* Where bytes are about to get their zeros, that side has them all. */
static bool pick_side(cm_claims *set, cm_claim *claim)
{
    bool lacks_zeros = claim->needs & CM_NEEDS_ZEROS;
    if (lacks_zeros && !can_read(claim, claim->zeros_side))
        return false;
    cm_side side = lacks_zeros                  ? claim->zeros_side
                   : can_read(claim, CM_DEVICE) ? CM_DEVICE
                                                : CM_HOST;
    if (side == CM_HOST && !can_read(claim, CM_HOST))
        return false;
    claim->side = (uint8_t)side;
    if (!cm_uses_precede(&cm_claimed_block(claim)->uses, set->queue)) {
        claim->needs |= CM_NEEDS_ORDER;
        set->needs |= CM_NEEDS_ORDER;
    }
    return true;
}

bool cm_run_fits_one_kernel(cm_run *run)
{
    const cm_batch *batch = run->batch;
    if (batch->overwrites_sources || run->shares_memory ||
        cm_claims_zero_on_both_sides(&run->claims))
        return false;
    for (size_t i = 0; i < batch->stake_count; i++) {
        cm_claim *claim = &run->claims.items[i];
        cm_role role = batch->stakes[i].role;
        if (claim->storage->device != run->queue.device ||
            ((role == CM_ROLE_READ || role == CM_ROLE_GATHERED) &&
             !pick_side(&run->claims, claim)) ||
            !place_of(claim)->mapped ||
            (cm_role_writes(role) && cm_place_is_host(place_of(claim)) &&
             batch->members[cm_batch_root(batch, (uint32_t)i)].needs_atomics))
            return false;
    }
    return true;
}

bool cm_run_combines_on_host(const cm_run *run)
{
    for (size_t i = 0; i < run->batch->stake_count; i++) {
        const cm_claim *claim = &run->claims.items[i];
        if (claim->writes && run->batch->stakes[i].alignment > 1 &&
            cm_place_is_host(place_of(claim)))
            return true;
    }
    return false;
}

/* How many bytes are read and written, on the host and on the device. */
typedef struct load {
    size_t bytes[2][2]; /* by leg, then by whether it is the host's */
} load;

static load fill_slots(cm_run *run)
{
    load load = {0};
    for (size_t i = 0; i < run->batch->stake_count; i++) {
        const cm_stake *stake = &run->batch->stakes[i];
        const cm_place *place = place_of(&run->claims.items[i]);
        int leg = cm_role_writes(stake->role) ? CM_TARGET : CM_SOURCE;
        run->slots[stake->slot] = place->mapped;
        load.bytes[leg][cm_place_is_host(place)] += stake->moved;
    }
    return load;
}

static void count_traffic(const cm_run *run, const load *load)
{
    const cm_batch *batch = run->batch;
    if ((load->bytes[CM_TARGET][0] && load->bytes[CM_TARGET][1]) ||
        (load->bytes[CM_SOURCE][0] && load->bytes[CM_SOURCE][1])) {
        CM_EACH_ENTRY (entry, batch) {
            const cm_place *to = place_of(cm_run_claim_of(run, &entry->legs[CM_TARGET]));
            const cm_place *from = place_of(cm_run_claim_of(run, &entry->legs[CM_SOURCE]));
            const cm_leg *charged = &entry->legs[cm_place_is_host(to) ? CM_SOURCE : CM_TARGET];
            cm_traffic_moved(&cm_run_claim_of(run, charged)->storage->owner->traffic, to, from,
                             charged->shape.bounds, charged->shape.size);
        }
        return;
    }
    /* All copies go the same way, so the stakes know enough. */
    const cm_place *to = place_of(cm_run_claim_of(run, &batch->entries->legs[CM_TARGET]));
    const cm_place *from = place_of(cm_run_claim_of(run, &batch->entries->legs[CM_SOURCE]));
    for (size_t i = 0; i < batch->stake_count; i++) {
        const cm_claim *claim = &run->claims.items[i];
        if (claim->writes != cm_place_is_host(to))
            cm_traffic_moved(&claim->storage->owner->traffic, to, from, claim->bounds,
                             batch->stakes[i].moved);
    }
}

/* Queues the long copies that cross the bus, and leaves the others to the kernel. */
static cm_status use_copy_engine(cm_run *run, size_t *copies, size_t *bytes)
{
    const cm_batch *batch = run->batch;
    for (size_t i = 0; i < batch->long_count; i++) {
        const cm_entry *entry = &batch->entries[batch->long_entries[i]];
        const cm_leg *target = &entry->legs[CM_TARGET], *source = &entry->legs[CM_SOURCE];
        const cm_place *to = place_of(cm_run_claim_of(run, target)),
                       *from = place_of(cm_run_claim_of(run, source));
        bool crosses_bus = cm_place_is_host(to) != cm_place_is_host(from);
        run->slots[entry->own_slot] = crosses_bus ? NULL : to->mapped;
        if (!crosses_bus)
            continue;
        char *to_address = to->address + target->shape.grid.offset;
        const char *from_address = from->address + source->shape.grid.offset;
        CM_TRY(cm_launched(CM_PAUSED(
            cm_backend->copy(&run->queue, to_address, from_address, target->shape.size))));
        ++*copies;
        *bytes += target->shape.size;
    }
    return CM_OK;
}

static size_t far_slots_size(const cm_batch *batch)
{
    return batch->slot_count > CM_MANY_SLOTS ? batch->slot_count * sizeof(char *) : 0;
}

static cm_status launch(cm_run *run, const cm_table *table, cm_block *scratch, const load *load)
{
    const cm_batch *batch = run->batch;
    size_t engine_copies = 0, engine_bytes = 0, table_size = table->bytes ? table->size : 0;
    CM_TRY(use_copy_engine(run, &engine_copies, &engine_bytes));
    if (engine_copies == batch->entry_count)
        return CM_OK;

    if (scratch && table->bytes) {
        memcpy(scratch->place.address, table->bytes, table_size);
        run->slots[0] = scratch->place.mapped;
    }
    cm_table_launch all = cm_table_launch_of(table, run->slots[0], 0, table->job_count);
    if (scratch && far_slots_size(batch) > 0) {
        memcpy(scratch->place.address + table_size, run->slots, far_slots_size(batch));
        all.far_slots = (void *)(scratch->place.mapped + table_size);
    }
    size_t bytes = load->bytes[CM_TARGET][0] + load->bytes[CM_TARGET][1] - engine_bytes;
    size_t bus_bytes = load->bytes[CM_TARGET][1] + load->bytes[CM_SOURCE][1] - engine_bytes;
    return cm_launched(CM_PAUSED(cm_backend->run_table(&run->queue, &all, run->slots,
                                                       all.far_slots ? 0 : batch->slot_count,
                                                       bus_bytes > bytes / BUS_SHARE)));
}

static cm_status add_uses(cm_run *run, cm_block *scratch, cm_stamp *stamp)
{
    const cm_batch *batch = run->batch;
    cm_status status = cm_claims_stamp(&run->claims, stamp);
    if (scratch)
        status = cm_first_failure(status, cm_uses_add(&scratch->uses, &cm_all_bytes, true, stamp));
    for (size_t i = 0; batch->has_index_buffers && i < batch->stake_count; i++) {
        const cm_storage *storage = run->claims.items[i].storage;
        if (cm_role_is_open_ended(batch->stakes[i].role))
            status = cm_first_failure(
                status, cm_uses_add(&storage->owner->skipped->uses, &cm_all_bytes, false, stamp));
        if (batch->stakes[i].error_slot)
            status = cm_first_failure(
                status, cm_uses_add(&storage->list_error->uses, &cm_all_bytes, false, stamp));
    }
    cm_stamp_end(stamp);
    return status;
}

/* After a failure, some of the work may have been queued all the same. */
static cm_status record(cm_run *run, cm_block *scratch, cm_status status)
{
    cm_stamp stamp;
    if (status == CM_OK) {
        status = cm_stamp_begin(&stamp, &run->queue);
        status = cm_first_failure(status, add_uses(run, scratch, &stamp));
    }
    if (status != CM_OK) {
        stamp = cm_stamp_of_everything();
        add_uses(run, scratch, &stamp);
    }
    return status;
}

static cm_status do_work(cm_run *run, const cm_table *table, cm_block *scratch)
{
    CM_TRY(cm_claims_fetch(&run->claims));
    if (run->claims.needs & CM_NEEDS_FETCH) /* that may have brought a source to the device too */
        cm_run_fits_one_kernel(run);
    CM_TRY(cm_claims_order(&run->claims));
    load load = fill_slots(run);
    CM_TRY(record(run, scratch, launch(run, table, scratch, &load)));
    count_traffic(run, &load);
    cm_claims_paint(&run->claims);
    return CM_OK;
}

cm_status cm_run_at_once(cm_run *run, const cm_table *table, bool *done)
{
    size_t scratch_size = (table->bytes ? table->size : 0) + far_slots_size(run->batch);
    cm_block *scratch = scratch_size > 0 ? cm_scratch_take(&run->queue, scratch_size) : NULL;
    if (scratch_size > 0 && !scratch)
        return CM_OK;
    *done = true;
    cm_status status = do_work(run, table, scratch);
    cm_scratch_give(scratch);
    return status;
}
