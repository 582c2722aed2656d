#include "coherence/ensure.h"

#include "coherence/poison.h"
#include "memory/cache.h"
#include "storage/sides.h"
#include "transfer/devices.h"

/* A temporary is usually used on the stream of the one before, so a busy block is as good as any.
 */
cm_status cm_side_provide(cm_storage *storage)
{
    if (cm_is_single_copy(storage) || cm_checking())
        return cm_side_ensure(storage, CM_DEVICE, NULL);
    CM_TRY(cm_device_prepare(storage->device));
    CM_TRY(cm_cache_take_any(CM_BLOCK_DEVICE, storage->device, storage->capacity,
                             &storage->device_block));
    storage->provisional = storage->device_block->uses.count > 0;
    return CM_OK;
}

/* Trades a block that would pass on another stream's wait, if there is a better one. */
static void confirm(cm_storage *storage, const cm_queue *queue)
{
    cm_block *spare = NULL;
    if (!cm_uses_precede(&storage->device_block->uses, queue) &&
        !cm_uses_are_done(&storage->device_block->uses))
        spare = cm_cache_try_take(CM_BLOCK_DEVICE, storage->device, storage->capacity, queue);
    if (spare && storage->provisional) { /* unless another call confirmed it during a pause */
        cm_block *busy = storage->device_block;
        storage->device_block = spare;
        spare = busy;
    }
    storage->provisional = false;
    cm_cache_give(spare);
}

cm_status cm_side_ensure(cm_storage *storage, cm_side side, const cm_queue *queue)
{
    if (side == CM_DEVICE && storage->provisional)
        confirm(storage, queue);
    if (cm_side_block(storage, side))
        return CM_OK;
    cm_block *block;
    CM_TRY(side == CM_DEVICE ? cm_device_prepare(storage->device) : CM_OK);
    CM_TRY(cm_side_take(storage, side, storage->capacity, queue, &block));
    if (cm_checking())
        cm_check_arm_block(block, storage->ranges.size);
    if (cm_side_block(storage, side)) /* another call made it during a pause */
        cm_cache_give(block);
    else
        *cm_slot(storage, side) = block;
    return CM_OK;
}
