/* The public calls that only tell something about a buffer, such as its size, and cannot fail. */
#include "base/lock.h"
#include "base/totals.h"
#include "memory/slab.h"
#include "storage/skips.h"

long cm_buffer_refcount(const cm_buffer *buffer)
{
    return cm_is_usable(buffer, __func__) ? buffer->references : 0;
}

const char *cm_buffer_name(const cm_buffer *buffer)
{
    return cm_is_usable(buffer, __func__) ? cm_name_of(buffer) : "";
}

size_t cm_buffer_size(const cm_buffer *buffer)
{
    return cm_is_usable(buffer, __func__) ? cm_span_size(cm_window(buffer)) : 0;
}

int cm_buffer_device(const cm_buffer *buffer)
{
    return cm_is_usable(buffer, __func__) ? buffer->root->device : CM_NO_DEVICE;
}

size_t cm_buffer_capacity(const cm_buffer *buffer)
{
    if (!cm_is_usable(buffer, __func__))
        return 0;
    cm_lock();
    size_t capacity =
        buffer == buffer->root ? buffer->storage->capacity : cm_span_size(cm_window(buffer));
    cm_unlock();
    return capacity;
}

bool cm_buffer_has_side(const cm_buffer *buffer, cm_side side)
{
    if (!cm_is_usable(buffer, __func__))
        return false;
    cm_lock();
    const cm_storage *storage = buffer->root->storage;
    bool has_side =
        side == CM_DEVICE ? cm_lives_on_device(storage) : side == CM_HOST && storage->host_block;
    cm_unlock();
    return has_side;
}

bool cm_buffer_is_single_copy(const cm_buffer *buffer)
{
    if (!cm_is_usable(buffer, __func__))
        return false;
    cm_lock();
    bool is_single_copy = cm_is_single_copy(buffer->root->storage);
    cm_unlock();
    return is_single_copy;
}

static uint64_t count_for_buffer(const cm_buffer *root, cm_counter counter)
{
    if (counter == CM_COUNT_DEVICE_BYTES || counter == CM_COUNT_HOST_BYTES) {
        const cm_block *block =
            cm_own_block(root->storage, counter == CM_COUNT_HOST_BYTES ? CM_HOST : CM_DEVICE);
        return block && block->kind != CM_BLOCK_WRAPPED ? block->size : 0;
    }
    return (int)counter < CM_TRAFFIC_COUNTERS ? root->traffic.counters[counter] : 0;
}

uint64_t cm_count(const cm_buffer *buffer, cm_counter counter)
{
    if ((unsigned)counter >= CM_COUNTERS || cm_forked ||
        (buffer && !cm_is_usable(buffer, __func__)))
        return 0;
    const cm_buffer *root = buffer ? buffer->root : NULL;
    cm_lock();
    uint64_t count = counter == CM_COUNT_SKIPPED_INDICES ? cm_skips_count(root)
                     : root                              ? count_for_buffer(root, counter)
                            : cm_totals[counter] + cm_slabs_unused(counter);
    cm_unlock();
    return count;
}
