#include "coherence/capacity.h"

#include "coherence/cancel.h"
#include "coherence/flow.h"
#include "coherence/poison.h"
#include "coherence/stable.h"
#include "coherence/strays.h"
#include "memory/budget.h"
#include "memory/cache.h"
#include "storage/sharing.h"

cm_status cm_require_root(const cm_buffer *buffer)
{
    if (buffer->root != buffer)
        return cm_fail(CM_ERROR_UNSUPPORTED, "this call is for the parent, not for a view");
    return CM_OK;
}

bool cm_wraps_memory(const cm_storage *storage)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        const cm_block *block = cm_own_block(storage, side);
        if (block && block->kind == CM_BLOCK_WRAPPED)
            return true;
    }
    return false;
}

cm_status cm_allow_cut(cm_storage *storage, size_t size)
{
    const cm_interval *views = storage->owner->views;
    if (views && views->reach > size)
        return cm_fail(CM_ERROR_BUSY, "a view that ends at %zu would not fit in %zu bytes",
                       views->reach, size);
    return cm_opens_allow_cut(storage, size);
}

/* Under a budget, spare capacity takes other buffers' room. */
static size_t budgeted_headroom(const cm_storage *storage)
{
    size_t most = storage->capacity + storage->capacity / 8;
    return cm_bins_round(cm_side_bytes(most)) <= cm_budget(storage->device) ? most : 0;
}

size_t cm_ample_capacity(const cm_storage *storage, size_t size)
{
    size_t most = cm_is_stable(storage) ? cm_stable_headroom(storage, size)
                  : cm_has_budget()     ? budgeted_headroom(storage)
                                        : CM_MAX_SIZE;
    return cm_max(size, cm_min(2 * storage->capacity, most));
}

cm_block *cm_replace_block(cm_storage *storage, cm_side side, cm_block *block)
{
    cm_block *old = cm_side_block(storage, side);
    *cm_slot(storage, side) = block;
    storage->provisional &= side != CM_DEVICE;
    if (side == CM_HOST)
        cm_cancel_forbid(storage);
    cm_sharing_update(storage);
    return cm_checking() ? cm_strays_retire(storage, side, old) : old;
}

static bool must_move(const cm_relocation *move, cm_side side)
{
    const cm_block *block = cm_own_block(move->storage, side);
    size_t needed = cm_side_bytes(move->capacity);
    return block && !cm_block_is_stable(block) &&
           (move->capacity > move->storage->capacity ? block->size < needed
                                                     : block->size > cm_bins_round(needed));
}

cm_status cm_relocation_allow(const cm_relocation *move)
{
    if (cm_wraps_memory(move->storage))
        return cm_fail(CM_ERROR_UNSUPPORTED, "wrapped memory of %zu bytes cannot grow",
                       move->storage->capacity);
    CM_TRY(cm_is_stable(move->storage) ? cm_stable_allow(move->storage, move->capacity) : CM_OK);
    if (cm_is_spilled(move->storage))
        CM_TRY(cm_budget_allow(move->storage->device, cm_side_bytes(move->capacity)));
    for (cm_side side = CM_DEVICE; side >= CM_HOST; side--)
        if (must_move(move, side))
            CM_TRY(cm_opens_allow_move(move->storage, side));
    return CM_OK;
}

/* A stable side grows by an eighth at most, which is too little for a shadow that is copied. */
static cm_status take_side(cm_relocation *move, cm_side side, const cm_queue *queue)
{
    const cm_storage *storage = move->storage;
    size_t doubled =
        move->has_mapped ? cm_min(2 * storage->capacity, cm_stable_max_size(storage)) : 0;
    if (doubled > move->capacity &&
        cm_side_take(storage, side, doubled, queue, &move->blocks[side]) == CM_OK)
        return CM_OK;
    return cm_side_take(storage, side, move->capacity, queue, &move->blocks[side]);
}

cm_status cm_relocation_take(cm_relocation *move, const cm_queue *queue)
{
    if (cm_is_stable(move->storage) && move->capacity > move->storage->capacity) {
        move->has_mapped = true;
        move->mapped_before = move->storage->device_block->size;
        CM_TRY(cm_stable_map(move->storage, move->capacity));
    }
    for (cm_side side = CM_DEVICE; side >= CM_HOST; side--) {
        if (!must_move(move, side))
            continue;
        CM_TRY(take_side(move, side, queue));
        if (cm_checking())
            cm_check_arm_block(move->blocks[side], move->storage->ranges.size);
    }
    return CM_OK;
}

cm_status cm_relocation_await(const cm_relocation *move)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        if (move->blocks[side] && cm_is_exposed(move->storage, side))
            return cm_await_exposed(move->storage);
    return CM_OK;
}

cm_status cm_relocation_carry(const cm_relocation *move, cm_side side, cm_claims *set)
{
    cm_storage *storage = move->storage;
    cm_part whole = {.storage = storage, .shape = cm_shape_of(cm_whole(storage))};
    if (!move->blocks[side] || whole.shape.size == 0)
        return CM_OK;
    cm_endpoint target = cm_block_endpoint(move->blocks[side], whole.shape.size),
                source = cm_side_endpoint(&whole, side);
    cm_states states = cm_is_exposed(storage, side) ? CM_ANY_STATE : cm_current_on(storage, side);
    return cm_flow_run(&(cm_flow){&target, &source, .only = states,
                                  .queue = side == CM_DEVICE ? set->queue : NULL,
                                  .waiter = &set->waiter});
}

void cm_relocation_commit(cm_relocation *move)
{
    move->storage->capacity = move->capacity;
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        if (move->blocks[side]) {
            cm_side_block(move->storage, side)->is_outgrown = true;
            move->blocks[side] = cm_replace_block(move->storage, side, move->blocks[side]);
        }
    if (move->has_mapped)
        cm_sharing_update(move->storage);
}

void cm_relocation_undo(cm_relocation *move)
{
    if (move->has_mapped)
        cm_stable_take_back(move->storage, move->mapped_before);
    move->has_mapped = false;
}

void cm_relocation_end(cm_relocation *move)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_cache_give(move->blocks[side]);
        move->blocks[side] = NULL;
    }
}
