#include "coherence/lag.h"

#include "base/fault.h"
#include "coherence/flow.h"
#include "coherence/poison.h"

#define MOST_HIDDEN CM_MIB

/* A delay outlasts the rest of the acquire, and a launch. Some are long, above all at the start,
 * when memory is still being pinned. */
enum {
    MICROSECONDS = 150,
    MICROSECONDS_PER_ACCESS = 50,
    BYTES_PER_MICROSECOND = 4096,
    LONG_MICROSECONDS = 5000,
    FIRST_LONG = 200,
    LONG_EVERY = 100
};

static cm_endpoint hidden_part(const cm_claim *claim)
{
    cm_block *block = claim->storage->device_block;
    cm_shape shape = claim->bytes.rows == 1 ? cm_shape_of(cm_span_head(claim->bounds, MOST_HIDDEN))
                                            : cm_shape_of_grid(&claim->bytes);
    return (cm_endpoint){{block->place, shape}, block, NULL};
}

static bool is_another(cm_open *open, const void *context)
{
    const cm_claim *claim = context;
    return open != claim->open && cm_open_overlaps(open, CM_DEVICE, &claim->bytes);
}

/* No access, queued work or call that is under way may be reading them. */
static bool has_bytes_to_itself(const cm_claim *claim, const cm_claims *set)
{
    cm_storage *storage = claim->storage;
    for (const cm_claim *held = storage->held; held; held = held->next_held)
        if (held->set != set)
            return false;
    return !cm_is_exposed(storage, CM_DEVICE) && cm_uses_are_done(&storage->device_block->uses) &&
           !cm_opens_find(storage, CM_ALL_OPENS, claim->bounds, is_another, claim);
}

/* An injected fault could keep the bytes from coming back, on a device that lives on. */
void cm_lag_hide(const cm_claims *set, cm_claim *claim)
{
    if (!claim->open->original || cm_faults_are_on() || cm_is_single_copy(claim->storage) ||
        !has_bytes_to_itself(claim, set))
        return;
    cm_endpoint target = hidden_part(claim);
    if (target.operand.shape.size > MOST_HIDDEN)
        return;
    claim->mirrors = claim->open->is_hidden = true; /* other readers must wait for their turn */
    cm_pattern poison = cm_pattern_of(&(unsigned char){CM_POISON}, 1);
    cm_flow_run(&(cm_flow){&target, .pattern = &poison, .uncounted = true});
}

static size_t microseconds_for(const cm_claim *claim)
{
    size_t copied = claim->open->is_hidden ? cm_min(cm_span_size(claim->bounds), MOST_HIDDEN) : 0;
    return MICROSECONDS_PER_ACCESS + copied / BYTES_PER_MICROSECOND;
}

/* If the delay fails, fewer mistakes show. */
void cm_lag_delay(const cm_claims *set)
{
    static atomic_uint delays;
    size_t needed = 0;
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        needed += claim->open ? microseconds_for(claim) : 0;
    if (needed == 0 || !cm_backend->delay)
        return;
    unsigned number = delays++;
    needed += number < FIRST_LONG || number % LONG_EVERY == 0 ? LONG_MICROSECONDS : MICROSECONDS;
    (void)CM_PAUSED(cm_backend->delay(set->queue, needed));
}

cm_status cm_lag_restore(cm_claim *claim, const cm_queue *queue)
{
    cm_open *open = claim->open;
    if (!open->is_hidden)
        return CM_OK;
    open->is_hidden = false;
    cm_endpoint target = hidden_part(claim),
                source = cm_memory_endpoint(cm_pageable_place(open->original),
                                            target.operand.shape.size);
    cm_flow flow = {&target, &source, .queue = queue, .uncounted = true};
    if (cm_flow_run(&flow) == CM_OK)
        return CM_OK;
    flow.queue = NULL;
    return cm_flow_run(&flow);
}
