/* The calls that move or free a buffer's memory. */
#include "world.h"

static void expect_capacity(handle *buffer, size_t needed)
{
    const storage *memory = storage_of(buffer);
    const bool grows = needed > cm_buffer_capacity(buffer->buffer);
    if (buffer->parent || (grows && memory->wrapped.memory))
        must_refuse(CM_ERROR_UNSUPPORTED);
    if (grows && has_open_access(memory, EITHER_SIDE))
        may_refuse(CM_ERROR_BUSY);
}

static void capacity_was(handle *buffer, size_t before, bool may_change)
{
    const size_t capacity = cm_buffer_capacity(buffer->buffer);
    if (capacity == before)
        return;
    require(may_change, "the capacity went from %zu to %zu", before, capacity);
    storage_of(buffer)->pointers[CM_HOST] = storage_of(buffer)->pointers[CM_DEVICE] = NULL;
}

void resize_to(handle *buffer, size_t size)
{
    storage *memory = storage_of(buffer);
    const size_t capacity = cm_buffer_capacity(buffer->buffer);
    const size_t kept = smaller(size, size_of(buffer));
    const shape cut = range_shape(kept, size_of(buffer) - kept);
    cm_stream stream = stream_for(buffer);
    journal("resize b%u to %zu, s%d", buffer->id, size, stream_number(stream));
    expect_capacity(buffer, size);
    if (views_end(buffer) > size || near_open_access(buffer, &cut))
        must_refuse(CM_ERROR_BUSY);
    if (!CALL(cm_buffer_resize(buffer->buffer, size, stream)))
        return;
    forget(memory->cells, &cut);
    memory->size = size;
    capacity_was(buffer, capacity, size > capacity);
    require(memory->exposed[CM_HOST] || memory->exposed[CM_DEVICE] ||
                state_of(buffer->buffer, cm_range(kept, size - kept)) == CM_STATE_UNWRITTEN,
            "new bytes are not unwritten");
}

void act_resize(void)
{
    handle *buffer = pick_handle();
    resize_to(buffer, pick_size());
}

void act_reserve(void)
{
    handle *buffer = pick_handle();
    const size_t wanted = pick_size();
    const size_t capacity = cm_buffer_capacity(buffer->buffer);
    cm_stream stream = stream_for(buffer);
    journal("reserve b%u %zu, s%d", buffer->id, wanted, stream_number(stream));
    expect_capacity(buffer, wanted);
    if (!CALL(cm_buffer_reserve(buffer->buffer, wanted, stream)))
        return;
    require(cm_buffer_capacity(buffer->buffer) >= wanted, "too little was reserved");
    capacity_was(buffer, capacity, wanted > capacity);
}

void act_shrink(void)
{
    handle *buffer = pick_handle();
    const storage *memory = storage_of(buffer);
    const size_t capacity = cm_buffer_capacity(buffer->buffer);
    const bool may_move = capacity > memory->size && !memory->wrapped.memory;
    cm_stream stream = stream_for(buffer);
    journal("shrink b%u, s%d", buffer->id, stream_number(stream));
    expect_capacity(buffer, 0);
    if (may_move && has_open_access(memory, EITHER_SIDE))
        may_refuse(CM_ERROR_BUSY);
    if (CALL(cm_buffer_shrink_to_fit(buffer->buffer, stream)))
        capacity_was(buffer, capacity, may_move);
}

void act_evict(void)
{
    handle *buffer = pick_handle();
    const storage *memory = storage_of(buffer);
    const cm_side side = pick_side();
    cm_stream stream = stream_for(buffer);
    journal("evict the %s of b%u, s%d", side_name(side), buffer->id, stream_number(stream));
    if (buffer->parent || memory->exposed[side] || is_single_copy(memory))
        must_refuse(CM_ERROR_UNSUPPORTED);
    if (has_open_access(memory, side))
        must_refuse(CM_ERROR_BUSY);
    /* Evicting the device may have to write the shadow under a snapshot. */
    if (side == CM_DEVICE && has_open_access(memory, CM_HOST))
        may_refuse(CM_ERROR_BUSY);
    if (CALL(cm_buffer_evict(buffer->buffer, side, stream)))
        require(!cm_buffer_has_side(buffer->buffer, side), "the side is still there");
}

void act_trim(void)
{
    journal("trim");
    CALL(cm_trim());
}
