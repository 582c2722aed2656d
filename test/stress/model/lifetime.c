/* Buffers come, go and trade places. */
#include "world.h"

#include <stdlib.h>
#include <string.h>

/* A few sizes recur, so that the caches hand blocks on and swaps find equal sizes. */
size_t pick_size(void)
{
    const size_t most = world.plan.max_size;
    if (world.plan.bulk && one_in(2))
        return most;
    const size_t sizes[] = {most, most / 4, most / 4, most / 16, below(most), below(most / 8)};
    return one_in(40) ? 0 : sizes[below(COUNT_OF(sizes))];
}

static cm_buffer_options pick_options(const uint32_t *choices, size_t count)
{
    const uint32_t flags = CM_BUFFER_ON_DEVICE | choices[below(count)];
    return (cm_buffer_options){"model", flags, (int)below((size_t)world.plan.devices), {0}};
}

/* Leaves blocks in both caches that a new buffer must not show. */
static void dirty_caches(size_t size, const cm_buffer_options *options)
{
    cm_buffer *earlier = NULL;
    cm_stream stream = pick_stream(options->device);
    must(cm_buffer_create(size, options, &earlier));
    must(cm_buffer_prefetch(earlier, cm_all(), CM_DEVICE, stream));
    must(cm_buffer_fill(earlier, cm_all(), "?", 1, stream));
    must(cm_buffer_prefetch(earlier, cm_all(), CM_HOST, stream));
    cm_buffer_decref(earlier);
}

void act_create(void)
{
    /* Reading much write-combined memory takes too long. */
    const uint32_t combined = world.plan.max_size < MIB ? CM_BUFFER_WRITE_COMBINED : 0;
    const uint32_t choices[] = {0,
                                0,
                                0,
                                0,
                                CM_BUFFER_LAZY_DEVICE,
                                CM_BUFFER_PAGEABLE,
                                CM_BUFFER_PAGEABLE | CM_BUFFER_LAZY_DEVICE,
                                CM_BUFFER_SINGLE_COPY,
                                combined};
    const cm_buffer_options options = pick_options(choices, COUNT_OF(choices));
    const size_t size = pick_size();
    handle **slot = free_slot();
    cm_buffer *made = NULL;
    if (!slot)
        return;
    if (one_in(2))
        dirty_caches(size, &options);
    journal("create %zu bytes, flags %#x, device %d", size, options.flags, options.device);
    if (CALL(cm_buffer_create(size, &options, &made)))
        *slot = handle_new(made, storage_new(size, options.device, options.flags));
    else
        require(!made, "a failed call wrote its output");
}

void act_create_stable(void)
{
    const uint32_t choices[] = {0, 0, CM_BUFFER_PAGEABLE};
    const cm_buffer_options options = pick_options(choices, COUNT_OF(choices));
    const size_t size = one_in(3) ? 0 : pick_size();
    const size_t limits[] = {0, 64 * MIB, world.plan.max_size, 1 + pick_size()};
    const size_t max_size = limits[below(COUNT_OF(limits))];
    handle **slot = free_slot();
    cm_buffer *made = NULL;
    if (!slot)
        return;
    journal("create %zu stable bytes of %zu, flags %#x, device %d", size, max_size, options.flags,
            options.device);
    if (max_size > 0 && size > max_size)
        must_refuse(CM_ERROR_RANGE);
    if (!CALL(cm_buffer_create_stable(size, max_size, &options, &made))) {
        require(!made, "a failed call wrote its output");
        return;
    }
    *slot = handle_new(made, storage_new(size, options.device, options.flags));
    storage_of(*slot)->max_size = max_size ? max_size : SIZE_MAX;
}

static void count_free(void *memory, void *user)
{
    storage *owner = user;
    owner->wrapped.frees += memory == owner->wrapped.memory ? 1 : 100;
}

void act_wrap(void)
{
    const cm_memory_kind kinds[] = {CM_MEMORY_PAGEABLE, CM_MEMORY_PINNED, CM_MEMORY_DEVICE};
    const uint32_t choices[] = {0, CM_BUFFER_LAZY_DEVICE, CM_BUFFER_PIN_WRAPPED,
                                CM_BUFFER_SINGLE_COPY};
    const cm_memory_kind kind = kinds[below(COUNT_OF(kinds))];
    const cm_side side = kind == CM_MEMORY_DEVICE ? CM_DEVICE : CM_HOST;
    const cm_buffer_options options = pick_options(choices, side == CM_HOST ? 4 : 1);
    const size_t size = pick_size();
    handle **slot = free_slot();
    if (!slot || size == 0)
        return;
    uint8_t *bytes = scratch_lend(kind, size);
    if (!bytes)
        return;

    storage *memory = storage_new(size, options.device, options.flags);
    memory->exposed[side] = true;
    memory->pointers[side] = memory->wrapped.memory = bytes;
    memory->wrapped.size = size;
    memory->wrapped.kind = kind;
    memcpy(memory->cells, random_cells(size), size * sizeof(cell));
    const use writer = {side, .stream = pick_stream(options.device)};
    probe_side(writer, bytes, size, NULL, memory->cells);
    if (side == CM_DEVICE)
        must(cm_stream_synchronize(writer.stream));

    cm_free_fn *on_free = one_in(2) ? count_free : NULL;
    cm_buffer *made = NULL;
    journal("wrap %zu bytes of kind %d, flags %#x, device %d", size, (int)kind, options.flags,
            options.device);
    if (CALL(cm_buffer_wrap(side, bytes, size, on_free, memory, &options, &made))) {
        memory->wrapped.adopted = on_free != NULL;
        *slot = handle_new(made, memory);
    } else {
        storage_drop(memory);
    }
}

void act_view(void)
{
    handle *parent = pick_handle();
    const shape window = pick_range(size_of(parent), pick_count(size_of(parent)));
    handle **slot = free_slot();
    cm_buffer *made = NULL;
    if (!slot || window.count == 0)
        return;
    journal("view b%u %s", parent->id, window.text);
    if (!CALL(cm_buffer_view(parent->buffer, window.region, &made)))
        return;
    handle *view = *slot = handle_new(made, NULL);
    view->parent = root_of(parent);
    view->offset = parent->offset + window.begin;
    view->size = window.count;
    view->parent->references++;
    view->next_view = view->parent->views;
    view->parent->views = view;
}

void act_clone(void)
{
    handle *source = pick_handle();
    const storage *original = storage_of(source);
    const shape all = range_shape(0, size_of(source));
    cm_stream stream = stream_for(source);
    handle **slot = free_slot();
    cm_buffer *made = NULL;
    if (!slot)
        return;
    journal("clone b%u, s%d", source->id, stream_number(stream));
    touches(source, &all, (use){EITHER_SIDE, .intent = CM_READ});
    if (!CALL(cm_buffer_clone(source->buffer, stream, &made)))
        return;
    *slot = handle_new(made, storage_new(all.count, original->device, original->flags));
    memcpy(cells_of(*slot), cells_of(source), all.count * sizeof(cell));
}

/* Overwrites the block that the cache would hand on next. */
void reuse_memory(size_t capacity, const cm_buffer_options *options)
{
    cm_buffer *heir = NULL;
    must(cm_buffer_create(capacity, options, &heir));
    must(cm_buffer_fill(heir, cm_all(), "?", 1, pick_stream(options->device)));
    must(cm_buffer_wait(heir, cm_all()));
    cm_buffer_decref(heir);
}

/* One handle always stays. */
void drop_unless_last(handle *buffer)
{
    handle **slot = NULL;
    size_t taken = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        taken += world.slots[i] != NULL;
        if (buffer && world.slots[i] == buffer)
            slot = &world.slots[i];
    }
    if (slot && taken > 1)
        handle_drop(slot);
}

void act_drop(void)
{
    drop_unless_last(world.slots[below(SLOTS)]);
}

/* A second reference to a handle, which is dropped like any other. */
void act_share(void)
{
    handle *buffer = pick_handle();
    handle **slot = free_slot();
    if (!slot)
        return;
    journal("incref b%u", buffer->id);
    require(cm_buffer_incref(buffer->buffer) == buffer->buffer, "incref returned another buffer");
    buffer->references++;
    *slot = buffer;
}

/* The end of the furthest view of `buffer`, or 0 if it has none. */
size_t views_end(const handle *buffer)
{
    size_t end = 0;
    for (const handle *view = buffer->views; view; view = view->next_view)
        if (view->offset + view->size > end)
            end = view->offset + view->size;
    return end;
}

static void expect_swap(handle *a, handle *b)
{
    if (a != b && (a->parent || b->parent))
        must_refuse(CM_ERROR_UNSUPPORTED);
    else if (size_of(a) != size_of(b) && (views_end(a) || views_end(b)))
        must_refuse(CM_ERROR_BUSY);
}

static void swap_storages(handle *a, handle *b)
{
    storage *of_a = a->storage;
    a->storage = b->storage;
    b->storage = of_a;
}

void act_swap(void)
{
    handle *a = pick_handle();
    handle *b = pick_handle();
    journal("swap b%u b%u", a->id, b->id);
    expect_swap(a, b);
    if (CALL(cm_buffer_swap(a->buffer, b->buffer)))
        swap_storages(a, b);
}
