#include "coherence/poison.h"

#include "coherence/flow.h"
#include "memory/watch.h"
#include "storage/opens.h"

static bool paint(cm_block *block, cm_span span, unsigned char value)
{
    cm_pattern pattern = cm_pattern_of(&value, 1);
    cm_endpoint target = {{block->place, cm_shape_of(span)}, block, NULL};
    return span.start < span.end &&
           cm_flow_run(&(cm_flow){&target, .pattern = &pattern, .uncounted = true}) == CM_OK;
}

typedef struct victim {
    cm_storage *storage;
    cm_side side;
    cm_span run;
} victim;

static bool protects(cm_open *open, const void *context)
{
    const victim *victim = context;
    return (open->side == victim->side || cm_is_single_copy(victim->storage)) &&
           cm_span_overlaps(cm_grid_bounds(&open->bytes), victim->run);
}

/* Poisons what open accesses leave of the run. */
static void poison_around(victim victim)
{
    for (const cm_open *open;
         (open = cm_opens_find(victim.storage, CM_ALL_OPENS, victim.run, protects, &victim));) {
        cm_span held = cm_grid_bounds(&open->bytes);
        if (victim.run.start < held.start)
            poison_around(
                (struct victim){victim.storage, victim.side, {victim.run.start, held.start}});
        victim.run.start = held.end;
    }
    paint(cm_side_block(victim.storage, victim.side), victim.run, CM_POISON);
}

void cm_check_poison(cm_storage *storage, cm_side side, cm_span span, cm_states states)
{
    if (!cm_side_block(storage, side) || cm_is_exposed(storage, side))
        return;
    for (cm_span run; cm_ranges_next(&storage->ranges, &span, states, &run);)
        poison_around((victim){storage, side, run});
}

void cm_check_set_guard(cm_block *block, size_t size)
{
    cm_span guard = {size, size + CM_GUARD_BYTES};
    if (!block || block->kind == CM_BLOCK_WRAPPED)
        return;
    if (block->watch) { /* what happened to the old guard is not a stray write to the buffer */
        cm_grid old = cm_grid_of(block->watch->guard);
        cm_watch_forget(block->watch, &old);
        block->watch->guard = guard;
    }
    block->has_guard = paint(block, guard, CM_GUARD_VALUE);
}

void cm_check_arm_block(cm_block *block, size_t size)
{
    if (block->kind != CM_BLOCK_WRITE_COMBINED) /* reading it is too slow */
        cm_watch_start(block);
    paint(block, (cm_span){0, size}, CM_POISON);
    cm_check_set_guard(block, size);
}

void cm_check_arm(cm_storage *storage, cm_span fresh)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_check_poison(storage, side, fresh, CM_ANY_STATE);
        cm_check_set_guard(cm_side_block(storage, side), storage->ranges.size);
    }
}
