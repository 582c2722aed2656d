#include "coherence/zeros.h"

#include "coherence/flow.h"
#include "storage/conflicts.h"

static cm_status fill(cm_block *block, cm_span span, const cm_queue *queue, bool waits)
{
    cm_pattern zero = cm_pattern_of("", 1);
    cm_endpoint target = {{block->place, cm_shape_of(span)}, block, NULL};
    return cm_flow_run(&(cm_flow){&target, .pattern = &zero, .queue = queue, .waits = waits});
}

/* Taking expendable bytes along saves a launch for each gap between scattered host writes. */
cm_status cm_zeros_write(cm_storage *storage, cm_side side, cm_span span, cm_states expendable,
                         const cm_queue *queue)
{
    for (cm_span run; cm_ranges_next(&storage->ranges, &span, CM_NOWHERE | expendable, &run);)
        if (cm_ranges_find(&storage->ranges, run, CM_NOWHERE))
            CM_TRY(fill(cm_side_block(storage, side), run, side == CM_HOST ? NULL : queue, false));
    return CM_OK;
}

/* It waits, since the program's next kernel on that memory may be on any stream. Only bytes that a
 * shrinking cut off can still be in use unseen, so only then does it follow the queue's work. */
cm_status cm_zeros_write_gained(const cm_relocation *move, cm_span gained, const cm_queue *queue)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE && gained.start < gained.end; side++) {
        cm_block *block =
            move->blocks[side] ? move->blocks[side] : cm_own_block(move->storage, side);
        bool may_be_in_use = move->storage->has_shrunk && !move->blocks[side];
        if (block && cm_is_exposed(move->storage, side))
            CM_TRY(fill(block, gained, may_be_in_use ? queue : NULL, true));
    }
    return CM_OK;
}
