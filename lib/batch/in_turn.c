#include "batch/in_turn.h"

#include "base/heap.h"
#include "base/totals.h"
#include "batch/invert.h"
#include "geometry/combine.h"
#include "geometry/region.h"
#include "geometry/tile.h"
#include "memory/cache.h"
#include "memory/scratch.h"
#include "storage/sides.h"
#include "transfer/devices.h"

#include <stdlib.h>
#include <string.h>

/* What is set aside for one stake that is written. */
typedef struct depot {
    cm_block *saved;
    size_t size;
    cm_block *image; /* of host memory, on the device, where atomics work */
    bool owns_image;
} depot;

typedef struct stop {
    size_t offset; /* in the depot */
    size_t first_job, end_job;
} stop;

typedef struct tour {
    cm_run *run;
    depot *depots;
    stop *stops;
    cm_table table; /* with jobs for each entry that combines */
    cm_block *scratch, *image;
    bool needs_kernel;
} tour;

/* Those jobs have slots of their own, for a batch of one entry with these stakes. */
enum {
    TARGET_STAKE,
    SOURCE_STAKE,
    LIST_STAKE,
    STAKES
};
enum {
    TARGET_SLOT = 1,
    SOURCE_SLOT = TARGET_SLOT + CM_SLOTS_WITH_LIST,
    LIST_SLOT,
    ERROR_SLOT,
    SLOTS
};

static bool is_saved(const tour *tour, const cm_entry *entry)
{
    return entry->is_overwritten || tour->run->shares_memory ||
           entry->combine != CM_COMBINE_REPLACE;
}

static stop *stop_of(const tour *tour, const cm_entry *entry)
{
    return &tour->stops[entry - tour->run->batch->entries];
}

static depot *depot_of(const tour *tour, const cm_entry *entry)
{
    return &tour->depots[entry->legs[CM_TARGET].stake];
}

static const cm_claim *target_claim(const tour *tour, const cm_entry *entry)
{
    return cm_run_claim_of(tour->run, &entry->legs[CM_TARGET]);
}

static cm_endpoint saved_source(const tour *tour, const cm_entry *entry)
{
    cm_block *block = depot_of(tour, entry)->saved;
    size_t offset = stop_of(tour, entry)->offset;
    cm_span span = {offset, offset + entry->legs[CM_SOURCE].shape.size};
    return (cm_endpoint){{block->place, cm_shape_of(span)}, block, NULL};
}

static bool is_for_cpu(const tour *tour, const cm_entry *entry)
{
    return !cm_claimed_block(target_claim(tour, entry))->place.mapped ||
           !depot_of(tour, entry)->saved->place.mapped;
}

static bool needs_image(const tour *tour, const cm_entry *entry)
{
    return cm_leg_has_index_buffer(&entry->legs[CM_TARGET]) &&
           cm_place_is_host(&cm_claimed_block(target_claim(tour, entry))->place);
}

static cm_status tabulate(tour *tour, const cm_entry *entry)
{
    cm_stake stakes[STAKES] = {{.slot = TARGET_SLOT, .error_slot = ERROR_SLOT},
                               {.slot = SOURCE_SLOT},
                               {.slot = LIST_SLOT}};
    cm_batch batch = {.stakes = stakes};
    cm_entry own = *entry;
    cm_leg *target = &own.legs[CM_TARGET];
    own.legs[CM_SOURCE] =
        (cm_leg){saved_source(tour, entry).operand.shape, SOURCE_STAKE, CM_NO_NUMBER, 0};
    target->stake = TARGET_STAKE;
    if (!cm_leg_has_index_buffer(target))
        return cm_table_add_in_order(&tour->table, &batch, &(const cm_entry *){&own}, 1);
    target->list_stake = LIST_STAKE;
    if (needs_image(tour, entry))
        target->shape.grid.offset = 0;
    return cm_table_add(&tour->table, &batch, &own);
}

/* Images are used one after another, so depots share the last one while it is large enough. */
static cm_status find_image(tour *tour, depot *depot, const cm_claim *claim)
{
    size_t size = cm_span_size(claim->bounds);
    int device = claim->storage->device;
    if (!tour->image || tour->image->size < size || tour->image->device != device) {
        CM_TRY(cm_cache_take(CM_BLOCK_DEVICE, device, size, &tour->run->queue, &tour->image));
        depot->owns_image = true;
    }
    depot->image = tour->image;
    return CM_OK;
}

static cm_status reserve_entry(tour *tour, const cm_entry *entry)
{
    const cm_claim *claim = target_claim(tour, entry);
    const cm_queue *queue = &tour->run->queue;
    depot *depot = depot_of(tour, entry);
    if (!depot->saved)
        CM_TRY(cm_side_take(claim->storage, claim->side, depot->size, queue, &depot->saved));
    if (entry->combine == CM_COMBINE_REPLACE)
        return CM_OK;
    if (!depot->image && needs_image(tour, entry))
        CM_TRY(find_image(tour, depot, claim));
    stop_of(tour, entry)->first_job = tour->table.job_count;
    CM_TRY(tabulate(tour, entry));
    stop_of(tour, entry)->end_job = tour->table.job_count;
    tour->needs_kernel |= !is_for_cpu(tour, entry);
    return CM_OK;
}

static cm_status reserve_if_saved(void *context, const cm_entry *entry)
{
    tour *tour = context;
    return is_saved(tour, entry) ? cm_run_blame(tour->run, entry, reserve_entry(tour, entry))
                                 : CM_OK;
}

static cm_status reserve(tour *tour)
{
    cm_run *run = tour->run;
    const cm_batch *batch = run->batch;
    if (!(tour->depots = cm_allocate_zeroed(batch->stake_count * sizeof(depot) +
                                            batch->entry_count * sizeof(stop))))
        return CM_ERROR_HOST_MEMORY;
    tour->stops = (stop *)(tour->depots + batch->stake_count);
    CM_EACH_ENTRY (entry, batch)
        if (is_saved(tour, entry)) {
            stop_of(tour, entry)->offset = depot_of(tour, entry)->size;
            depot_of(tour, entry)->size +=
                cm_round_up(entry->legs[CM_SOURCE].shape.size, CM_WIDEST_UNIT);
            CM_TRY(cm_run_blame(run, entry, cm_require_size(depot_of(tour, entry)->size)));
        }
    CM_TRY(cm_run_for_each(run, reserve_if_saved, tour));
    CM_TRY(tour->table.job_count > 0 ? cm_table_finish(&tour->table) : CM_OK);
    if (!tour->needs_kernel)
        return CM_OK;
    if (!(tour->scratch = cm_scratch_take(&run->queue, tour->table.size)))
        return cm_fail(CM_ERROR_HOST_MEMORY, "no pinned memory for a table of %zu bytes",
                       tour->table.size);
    memcpy(tour->scratch->place.address, tour->table.bytes, tour->table.size);
    return CM_OK;
}

static cm_flow flow_into(const tour *tour, const cm_endpoint *target, const cm_endpoint *source)
{
    return (cm_flow){target, source, .queue = &tour->run->queue,
                     .waiter = &tour->run->claims.waiter};
}

/* A record that the source's list skips must leave its target as it is. */
static cm_status allow_for_skips(const tour *tour, const cm_entry *entry, cm_flow flow)
{
    flow.repeats = true;
    if (entry->combine == CM_COMBINE_REPLACE) {
        cm_part target = cm_run_part(tour->run, entry, CM_TARGET);
        return cm_flow_fetch(flow, &target, target_claim(tour, entry)->side);
    }
    uint64_t neutral = cm_neutral_bits(entry->combine, entry->type);
    cm_pattern pattern = cm_pattern_of(&neutral, cm_type_size(entry->type));
    flow.pattern = &pattern;
    return cm_flow_run(&flow);
}

static cm_status save(void *context, const cm_entry *entry)
{
    const tour *tour = context;
    if (!is_saved(tour, entry))
        return CM_OK;
    cm_endpoint saved = saved_source(tour, entry);
    cm_part source = cm_run_part(tour->run, entry, CM_SOURCE);
    cm_flow flow = flow_into(tour, &saved, NULL);
    CM_TRY(source.list_storage ? allow_for_skips(tour, entry, flow) : CM_OK);
    return cm_flow_fetch(flow, &source, target_claim(tour, entry)->side);
}

static cm_status replace(const tour *tour, const cm_entry *entry)
{
    cm_side side = target_claim(tour, entry)->side;
    cm_part target = cm_run_part(tour->run, entry, CM_TARGET);
    cm_endpoint to = cm_side_endpoint(&target, side);
    if (is_saved(tour, entry)) {
        cm_endpoint saved = saved_source(tour, entry);
        cm_flow flow = flow_into(tour, &to, &saved);
        return cm_flow_run(&flow);
    }
    cm_part source = cm_run_part(tour->run, entry, CM_SOURCE);
    return cm_flow_fetch(flow_into(tour, &to, NULL), &source, side);
}

typedef struct touch {
    cm_block *block;
    cm_grid bytes;
    bool writes;
} touch;

static cm_status launch(const tour *tour, const cm_table_launch *jobs, char *const *slots,
                        int device, bool crosses_bus)
{
    const cm_queue *queue = &tour->run->queue;
    cm_queue detour;
    CM_TRY(cm_detour_begin(queue, device, &detour));
    return cm_detour_end(
        queue, &detour,
        cm_launched(cm_backend->run_table(&detour, jobs, slots, SLOTS, crosses_bus)));
}

static cm_status add_uses(const touch *touches, size_t count, cm_stamp *stamp)
{
    cm_status status = CM_OK;
    for (const touch *touch = touches; touch < touches + count; touch++)
        status = cm_first_failure(
            status, cm_uses_add(&touch->block->uses, &touch->bytes, touch->writes, stamp));
    cm_stamp_end(stamp);
    return status;
}

/* After a failure, the work may have been queued all the same, on any device. */
static cm_status record(const cm_queue *queue, const touch *touches, size_t count, cm_status status)
{
    cm_stamp stamp;
    if (status == CM_OK) {
        status = cm_stamp_begin(&stamp, queue);
        status = cm_first_failure(status, add_uses(touches, count, &stamp));
    }
    if (status != CM_OK) {
        stamp = cm_stamp_of_everything();
        add_uses(touches, count, &stamp);
    }
    return status;
}

/* `to` is the target, or its image. */
static cm_status run_jobs(const tour *tour, const cm_entry *entry, const cm_part *target,
                          const cm_endpoint *to)
{
    cm_run *run = tour->run;
    cm_endpoint saved = saved_source(tour, entry);
    const cm_queue *queue = tour->scratch && !is_for_cpu(tour, entry) ? &run->queue : NULL;
    char *slots[SLOTS] = {
        [0] = queue ? tour->scratch->place.mapped : tour->table.bytes,
        [TARGET_SLOT] = queue ? to->operand.place.mapped : to->operand.place.address,
        [SOURCE_SLOT] = queue ? saved.block->place.mapped : saved.block->place.address};
    touch touches[5] = {{to->block, cm_shape_footprint(&to->operand.shape), true},
                        {saved.block, saved.operand.shape.grid, false}};
    size_t count = 2;
    if (target->list_storage) {
        slots[TARGET_SLOT + CM_SLOT_END] = (char *)to->operand.shape.bounds.end;
        for (int i = 0; i < 2; i++)
            slots[TARGET_SLOT + CM_SLOT_SKIP_COUNTS + i] = (char *)target->shape.list.skip_counts[i].mapped;
        slots[LIST_SLOT] = cm_side_address(target->list_storage, CM_DEVICE);
        touches[count++] = (touch){cm_side_block(target->list_storage, CM_DEVICE),
                                   cm_grid_of(target->list_span), false};
        touches[count++] = (touch){target->storage->owner->skipped, cm_all_bytes, false};
        touches[count++] = (touch){target->list_error, cm_all_bytes, false};
        slots[ERROR_SLOT] = target->list_error->place.mapped;
    }

    run->claims.waiter.may_restart = false;
    for (const touch *touch = touches; touch < touches + count; touch++)
        CM_TRY(cm_uses_order(&touch->block->uses, &touch->bytes, touch->writes, queue));
    const stop *stop = stop_of(tour, entry);
    cm_table_launch jobs =
        cm_table_launch_of(&tour->table, slots[0], stop->first_job, stop->end_job);
    if (!queue) {
        cm_pausable *paused = cm_pause();
        cm_loop_table(&jobs, slots);
        cm_resume(paused);
        return CM_OK;
    }
    bool is_on_host = cm_place_is_host(&to->operand.place);
    int device = is_on_host ? queue->device : to->operand.place.device;
    cm_status status = CM_PAUSED(launch(tour, &jobs, slots, device, is_on_host));
    return record(queue, touches, count, status);
}

static cm_status combine(const tour *tour, const cm_entry *entry)
{
    cm_side side = target_claim(tour, entry)->side;
    cm_part target = cm_run_part(tour->run, entry, CM_TARGET);
    if (!needs_image(tour, entry)) {
        cm_endpoint to = cm_side_endpoint(&target, side);
        return run_jobs(tour, entry, &target, &to);
    }
    cm_part range = {.storage = target.storage, .shape = cm_shape_of(target.shape.bounds)};
    cm_endpoint host = cm_side_endpoint(&range, side);
    cm_endpoint image = cm_block_endpoint(depot_of(tour, entry)->image, range.shape.size);
    cm_flow up = flow_into(tour, &image, &host), down = flow_into(tour, &host, &image);
    CM_TRY(range.shape.size > 0 ? cm_flow_run(&up) : CM_OK);
    CM_TRY(run_jobs(tour, entry, &target, &image));
    return range.shape.size > 0 ? cm_flow_run(&down) : CM_OK;
}

static cm_status deliver(void *tour, const cm_entry *entry)
{
    return entry->combine == CM_COMBINE_REPLACE ? replace(tour, entry) : combine(tour, entry);
}

static cm_status do_work(tour *tour)
{
    cm_run *run = tour->run;
    /* A target's fetch could overwrite a source that shares its memory. */
    CM_TRY((run->shares_memory ? cm_claims_fetch_reads : cm_claims_fetch)(&run->claims));
    CM_TRY(cm_run_for_each(run, save, tour));
    CM_TRY(run->shares_memory ? cm_claims_fetch(&run->claims) : CM_OK);
    CM_TRY(cm_run_for_each(run, deliver, tour));
    cm_claims_paint(&run->claims);
    return CM_OK;
}

cm_status cm_run_in_turn(cm_run *run)
{
    tour tour = {.run = run};
    cm_status status = reserve(&tour);
    if (status == CM_OK)
        status = do_work(&tour);
    if (tour.scratch)
        status = record(&run->queue, &(touch){tour.scratch, cm_all_bytes, true}, 1, status);
    cm_pausable *paused = cm_claims_pause_if_large(&run->claims);
    cm_scratch_give(tour.scratch);
    for (size_t i = 0; tour.depots && i < run->batch->stake_count; i++) {
        cm_cache_give(tour.depots[i].saved);
        cm_cache_give(tour.depots[i].owns_image ? tour.depots[i].image : NULL);
    }
    cm_resume(paused);
    free(tour.depots);
    cm_table_free(&tour.table);
    return status;
}
