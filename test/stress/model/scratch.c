/* Pinned and device memory comes from exposed buffers, so that it exists on both back ends. */
#include "world.h"

#include <stdlib.h>

#ifdef HAVE_CUDA
#include <cuda_checks.h>
#endif

enum {
    ALIGNMENT = 16,
    PAGE = 4096,
    BUFFERS_PER_STEP = 40 /* No step takes more than this many times the largest size. */
};

typedef struct arena {
    cm_buffer *buffer;
    uint8_t *memory;
    size_t size, taken;
} arena;

typedef struct allocation {
    struct allocation *next;
    max_align_t data[];
} allocation;

static arena arenas[1 + MAX_DEVICES]; /* The pinned one comes first. */
static arena lenders[CM_DEVICE + 1];  /* No buffer exposes these, so wraps of them may write. */
static allocation *temporaries;

size_t scratch_size(void)
{
    return world.plan.max_size * (world.plan.max_size < MIB ? 512 : 48);
}

/* On the simulated device, pinned memory can only be a shadow that no access is open on. Checking
 * mode would report writes to that, and a custom allocator's counts as pageable for others. */
static void lenders_start(void)
{
    const size_t size = scratch_size() / 8;
    foreach (lender, lenders)
        *lender = (arena){.size = size};
#ifdef HAVE_CUDA
    if (on_gpu()) {
        assert_cuda(cudaMallocHost((void **)&lenders[CM_HOST].memory, size));
        assert_cuda(cudaMalloc((void **)&lenders[CM_DEVICE].memory, size));
    }
#endif
    if (on_gpu() || world.plan.checking || world.own_allocator[CM_HOST])
        return;
    const cm_buffer_options options = {.name = "lender", .flags = CM_BUFFER_LAZY_DEVICE};
    cm_access access;
    must(cm_buffer_create(size, &options, &lenders[CM_HOST].buffer));
    must(cm_buffer_acquire_host(lenders[CM_HOST].buffer, cm_all(), CM_OVERWRITE, &access));
    lenders[CM_HOST].memory = access.data;
    must(cm_release(&access));
}

static void lenders_finish(void)
{
#ifdef HAVE_CUDA
    if (on_gpu()) {
        assert_cuda(cudaFreeHost(lenders[CM_HOST].memory));
        assert_cuda(cudaFree(lenders[CM_DEVICE].memory));
    }
#endif
    cm_buffer_decref(lenders[CM_HOST].buffer);
}

void scratch_start(void)
{
    lenders_start();
    const size_t size = scratch_size() - KIB; /* leaves room for checking mode's guard bytes */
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
    return space->taken + size <= space->size;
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
    lenders_finish();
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

/* The simulated device takes any memory as its own. */
static bool is_from_heap(cm_memory_kind kind)
{
    return kind == CM_MEMORY_PAGEABLE || (kind == CM_MEMORY_DEVICE && !on_gpu());
}

void *scratch_lend(cm_memory_kind kind, size_t size)
{
    if (is_from_heap(kind))
        return aligned_alloc(PAGE, (size / PAGE + 1) * PAGE);
    arena *space = &lenders[kind == CM_MEMORY_DEVICE ? CM_DEVICE : CM_HOST];
    if (!space->memory || !has_room(space, padded(size)))
        return NULL;
    space->taken += padded(size);
    return space->memory + space->taken - padded(size);
}

void scratch_give_back(cm_memory_kind kind, void *memory)
{
    if (is_from_heap(kind))
        free(memory);
}
