#include "coherence/poison.h"

#include "coherence/flow.h"
#include "storage/opens.h"

/* NaN as a float or a double, and -1 as an integer. */
enum {
    POISON = 0xFF
};

static void paint(cm_block *block, cm_span span, unsigned char value)
{
    cm_pattern pattern = cm_pattern_of(&value, 1);
    cm_endpoint target = {{block->place, cm_shape_of(span)}, block, NULL};
    if (span.start < span.end)
        cm_flow_run(&(cm_flow){&target, .pattern = &pattern, .uncounted = true});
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
    paint(cm_side_block(victim.storage, victim.side), victim.run, POISON);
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
    if (block && block->kind != CM_BLOCK_WRAPPED)
        paint(block, (cm_span){size, size + CM_GUARD_BYTES}, CM_GUARD_VALUE);
}

void cm_check_arm_block(cm_block *block, size_t size)
{
    paint(block, (cm_span){0, size}, POISON);
    cm_check_set_guard(block, size);
}

void cm_check_arm(cm_storage *storage, cm_span fresh)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_check_poison(storage, side, fresh, CM_ANY_STATE);
        cm_check_set_guard(cm_side_block(storage, side), storage->ranges.size);
    }
}
