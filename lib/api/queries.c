/* The public calls that only tell something about a buffer, and have no status. */
#include "base/totals.h"
#include "memory/pages.h"
#include "storage/handles.h"
#include "storage/locks.h"
#include "storage/skipped.h"

typedef struct facts {
    size_t size, capacity, owned_bytes[CM_DEVICE + 1];
    uint64_t traffic[CM_TRAFFIC_COUNTERS], skipped;
    int device;
    bool has_side[CM_DEVICE + 1], single_copy;
} facts;

static facts facts_of(const cm_buffer *buffer, const char *function)
{
    facts facts = {.device = CM_NO_DEVICE};
    if (!cm_is_usable(buffer, function))
        return facts;
    cm_storage *storage = cm_lock(buffer);
    facts.size = cm_span_size(cm_window(buffer, storage));
    facts.capacity = buffer == buffer->root ? storage->capacity : facts.size;
    facts.device = storage->device;
    facts.single_copy = cm_is_single_copy(storage);
    facts.skipped = cm_skipped_of(storage);
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        const cm_block *own = cm_own_block(storage, side);
        facts.has_side[side] = side == CM_DEVICE ? cm_lives_on_device(storage) : own != NULL;
        facts.owned_bytes[side] = own && own->kind != CM_BLOCK_WRAPPED ? own->size : 0;
    }
    for (int i = 0; i < CM_TRAFFIC_COUNTERS; i++)
        facts.traffic[i] = buffer->root->traffic.counters[i];
    cm_unlock(storage);
    return facts;
}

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
    return facts_of(buffer, __func__).size;
}

size_t cm_buffer_capacity(const cm_buffer *buffer)
{
    return facts_of(buffer, __func__).capacity;
}

int cm_buffer_device(const cm_buffer *buffer)
{
    return facts_of(buffer, __func__).device;
}

bool cm_buffer_has_side(const cm_buffer *buffer, cm_side side)
{
    return (side == CM_HOST || side == CM_DEVICE) && facts_of(buffer, __func__).has_side[side];
}

bool cm_buffer_is_single_copy(const cm_buffer *buffer)
{
    return facts_of(buffer, __func__).single_copy;
}

uint64_t cm_count(const cm_buffer *buffer, cm_counter counter)
{
    if ((unsigned)counter >= CM_COUNTERS || cm_forked)
        return 0;
    if (!buffer)
        return counter == CM_COUNT_SKIPPED_INDICES ? cm_skipped_total()
                                                   : cm_totals[counter] + cm_slabs_unused(counter);
    facts facts = facts_of(buffer, __func__);
    switch (counter) {
    case CM_COUNT_DEVICE_BYTES:
        return facts.owned_bytes[CM_DEVICE];
    case CM_COUNT_HOST_BYTES:
        return facts.owned_bytes[CM_HOST];
    case CM_COUNT_SKIPPED_INDICES:
        return facts.skipped;
    default:
        return (int)counter < CM_TRAFFIC_COUNTERS ? facts.traffic[counter] : 0;
    }
}
