#include "coherence/poison.h"

#include "coherence/flow.h"

/* NaN as a float or a double, and -1 as an integer. */
enum {
    POISON = 0xFF
};

static void paint(cm_block *block, cm_span span, unsigned char value)
{
    cm_pattern pattern = cm_pattern_of(&value, 1);
    cm_end target = {{block->place, cm_shape_of(span)}, block, NULL};
    if (span.start < span.end)
        cm_flow_run(&(cm_flow){&target, .pattern = &pattern, .uncounted = true});
}

typedef struct victim {
    cm_storage *storage;
    cm_side side;
} victim;

/* Poisons what open accesses from number `first` onward leave of `run`. */
static void poison_around(const victim *victim, cm_span run, uint32_t first)
{
    cm_storage *storage = victim->storage;
    for (uint32_t i = first; i < storage->open_count && run.start < run.end; i++) {
        const cm_open *open = &storage->opens[i];
        cm_span held = cm_grid_bounds(&open->bytes);
        if ((open->side == victim->side || cm_is_single_copy(storage)) &&
            cm_span_overlaps(held, run)) {
            poison_around(victim, (cm_span){run.start, held.start}, i + 1);
            run.start = held.end;
        }
    }
    paint(cm_side_block(storage, victim->side), run, POISON);
}

static bool poison_run(void *victim, cm_span run)
{
    poison_around(victim, run, 0);
    return true;
}

void cm_check_poison(cm_storage *storage, cm_side side, cm_span span, cm_states states)
{
    if (cm_side_block(storage, side) && !cm_is_exposed(storage, side))
        cm_ranges_visit(&storage->ranges, span, states, poison_run, &(victim){storage, side});
}

void cm_check_poison_block(cm_block *block, size_t size)
{
    paint(block, (cm_span){0, size}, POISON);
}

void cm_check_arm(cm_storage *storage, cm_side side, cm_span fresh)
{
    cm_block *block = cm_side_block(storage, side);
    size_t end = storage->ranges.size;
    cm_check_poison(storage, side, fresh, CM_ANY_STATE);
    if (block && block->kind != CM_BLOCK_WRAPPED)
        paint(block, (cm_span){end, end + CM_GUARD_BYTES}, CM_GUARD_VALUE);
}
