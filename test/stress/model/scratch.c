/* Pinned and device memory comes from exposed buffers, so that it exists on both back ends. */
#include "world.h"

#include <stdlib.h>

enum {
    ALIGNMENT = 16,
    BUFFERS_PER_STEP = 40 /* No step takes more than this many times the largest size. */
};

typedef struct arena {
    cm_buffer *buffer;
    uint8_t *memory;
    size_t size, taken, kept;
} arena;

typedef struct allocation {
    struct allocation *next;
    max_align_t data[];
} allocation;

static arena arenas[1 + MAX_DEVICES]; /* The pinned one comes first. */
static allocation *temporaries;

size_t scratch_size(void)
{
    return world.plan.max_size * (world.plan.max_size < MIB ? 512 : 48);
}

void scratch_start(void)
{
    const size_t size = scratch_size();
    for (int i = 0; i <= world.plan.devices; i++) {
        cm_buffer_options options = {.name = "scratch", .flags = CM_BUFFER_SINGLE_COPY};
        if (i > 0)
            options = (cm_buffer_options){"scratch", CM_BUFFER_ON_DEVICE, i - 1, {0}};
        arenas[i] = (arena){.size = size};
        must(cm_buffer_create(size, &options, &arenas[i].buffer));
        must(cm_buffer_pointer(arenas[i].buffer, i ? CM_DEVICE : CM_HOST,
                               (void **)&arenas[i].memory));
    }
}

static void free_temporaries(void)
{
    while (temporaries) {
        allocation *next = temporaries->next;
        free(temporaries);
        temporaries = next;
    }
}

static bool has_room(const arena *space, size_t size)
{
    return space->taken + space->kept + size <= space->size;
}

void scratch_next_step(void)
{
    free_temporaries();
    bool roomy = true;
    for (int i = 0; i <= world.plan.devices; i++)
        roomy = roomy && has_room(&arenas[i], BUFFERS_PER_STEP * world.plan.max_size);
    if (roomy)
        return;
    streams_drain();
    for (int i = 0; i <= world.plan.devices; i++)
        arenas[i].taken = 0;
}

void scratch_finish(void)
{
    free_temporaries();
    for (int i = 0; i <= world.plan.devices; i++)
        cm_buffer_decref(arenas[i].buffer);
}

void *temporary(size_t size)
{
    allocation *made = calloc(1, sizeof *made + size);
    require(made, "out of memory");
    made->next = temporaries;
    temporaries = made;
    return made->data;
}

static arena *arena_for(cm_memory_kind kind, int device)
{
    return &arenas[kind == CM_MEMORY_DEVICE ? 1 + device : 0];
}

static size_t padded(size_t size)
{
    return (size / ALIGNMENT + 1) * ALIGNMENT;
}

void *scratch_take(cm_memory_kind kind, int device, size_t size)
{
    if (kind == CM_MEMORY_PAGEABLE)
        return temporary(size);
    arena *space = arena_for(kind, device);
    require(has_room(space, padded(size)), "the model's scratch memory is too small");
    space->taken += padded(size);
    return space->memory + space->taken - padded(size);
}

void *scratch_keep(cm_memory_kind kind, int device, size_t size)
{
    arena *space = arena_for(kind, device);
    if (space->kept + padded(size) > space->size / 8)
        return NULL;
    space->kept += padded(size);
    return space->memory + space->size - space->kept;
}
