/* The model's buffers and views, and their references. */
#include "world.h"

#include <stdlib.h>
#include <string.h>

handle *pick_handle(void)
{
    /* Favouring the first slots makes consecutive calls meet more often. */
    for (size_t slot = below(1 + below(SLOTS));; slot++)
        if (world.slots[slot % SLOTS])
            return world.slots[slot % SLOTS];
}

/* NULL if all are taken. */
handle **free_slot(void)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (!world.slots[i])
            return &world.slots[i];
    return NULL;
}

handle *root_of(handle *buffer)
{
    return buffer->parent ? buffer->parent : buffer;
}

storage *storage_of(handle *buffer)
{
    return root_of(buffer)->storage;
}

cell *cells_of(handle *buffer)
{
    return storage_of(buffer)->cells + buffer->offset;
}

size_t size_of(handle *buffer)
{
    return buffer->parent ? buffer->size : buffer->storage->size;
}

/* Now and then, one of another device. */
cm_stream stream_for(handle *buffer)
{
    const int devices = world.plan.devices;
    return pick_stream(devices > 1 && one_in(6) ? (int)below((size_t)devices)
                                                : storage_of(buffer)->device);
}

bool is_single_copy(const storage *memory)
{
    return memory->flags & CM_BUFFER_SINGLE_COPY;
}

bool is_exposed(const storage *memory)
{
    return memory->exposed[CM_HOST] || memory->exposed[CM_DEVICE];
}

/* Never for an exposed buffer, whose bytes may count as written at any time. */
bool is_unwritten(handle *buffer, cm_region range)
{
    return !is_exposed(storage_of(buffer)) && state_of(buffer->buffer, range) == CM_STATE_UNWRITTEN;
}

storage *storage_new(size_t size, int device, uint32_t flags)
{
    storage *memory = malloc(sizeof *memory);
    cell *cells = malloc(world.plan.max_size * sizeof *cells);
    require(memory && cells, "out of memory");
    unwrite(cells, world.plan.max_size);
    *memory = (storage){.cells = cells, .size = size, .device = device, .flags = flags, .users = 1};
    return memory;
}

void storage_drop(storage *memory)
{
    if (--memory->users > 0)
        return;
    graphs_see(memory, NULL);
    if (memory->wrapped.memory)
        take_back(memory);
    free(memory->cells);
    free(memory);
}

handle *handle_new(cm_buffer *buffer, storage *memory)
{
    handle *made = malloc(sizeof *made);
    require(made, "out of memory");
    *made = (handle){buffer, world.handles_made++, .references = 1, .storage = memory};
    journal("  is b%u", made->id);
    return made;
}

void handle_unreference(handle *buffer)
{
    if (--buffer->references > 0)
        return;
    if (buffer->parent) {
        handle **link = &buffer->parent->views;
        while (*link != buffer)
            link = &(*link)->next_view;
        *link = buffer->next_view;
        handle_unreference(buffer->parent);
    } else {
        storage_drop(buffer->storage);
    }
    free(buffer);
}

void handle_drop(handle **slot)
{
    handle *buffer = *slot;
    *slot = NULL;
    hear_failures_of(buffer);
    journal("decref b%u", buffer->id);
    CALL((cm_buffer_decref(buffer->buffer), CM_OK));
    handle_unreference(buffer);
}

void handle_verify(handle *buffer)
{
    const cm_buffer *real = buffer->buffer;
    const storage *memory = storage_of(buffer);
    require(cm_buffer_size(real) == size_of(buffer) && cm_buffer_capacity(real) >= size_of(buffer),
            "b%u has size %zu and capacity %zu, not size %zu", buffer->id, cm_buffer_size(real),
            cm_buffer_capacity(real), size_of(buffer));
    require(cm_buffer_refcount(real) == buffer->references, "b%u has %ld references, not %ld",
            buffer->id, cm_buffer_refcount(real), buffer->references);
    require(cm_buffer_device(real) == memory->device &&
                cm_buffer_is_single_copy(real) == is_single_copy(memory),
            "b%u changed its device or kind", buffer->id);
    const size_t mapped = cm_count(real, CM_COUNT_DEVICE_BYTES);
    require(!memory->max_size ||
                (mapped >= cm_buffer_capacity(real) && mapped >= graphs_reach(memory)),
            "b%u has only %zu bytes mapped", buffer->id, mapped);
    require(memory->wrapped.frees == 0, "on_free ran while b%u lives", buffer->id);
}

bool is_current(handle *buffer, const shape *where, cm_side side)
{
    const cm_state state = state_of(buffer->buffer, bounds_of(where));
    return state != CM_STATE_MIXED &&
           state != (side == CM_HOST ? CM_STATE_DEVICE_NEWER : CM_STATE_HOST_NEWER);
}
