#include "memory/slab.h"

#include "base/heap.h"
#include "memory/bins.h"
#include "memory/budget.h"
#include "memory/pages.h"

#include <pthread.h>
#include <stdlib.h>

#define LARGEST_PINNED_SLAB (2 * CM_MIB)

/* Outside these, a size wastes little in an allocation of its own. */
#define SMALLEST_DEVICE_SLOT (128 * CM_KIB)
#define LARGEST_DEVICE_SLOT (16 * CM_MIB)

enum {
    SIZE_CLASSES = 8 * 14 /* the bins up to LARGEST_DEVICE_SLOT */
};

typedef struct size_class {
    cm_link with_room;
    size_t blocks;
} size_class;

struct cm_slab {
    cm_link link, among_all;
    size_class *class;
    cm_place place;
    size_t slot_size, slots;
    size_t unused; /* bytes, with those that CUDA's rounding adds */
    uint64_t taken;
    atomic_int users; /* buffers that have a slot */
    int device;
    cm_block_kind kind;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cm_link all;

static size_class *class_for(cm_block_kind kind, int device, size_t size)
{
    static size_class pinned[2][SIZE_CLASSES], devices[CM_MAX_DEVICES][SIZE_CLASSES];
    size_class *row = kind == CM_BLOCK_DEVICE ? devices[device] : pinned[kind == CM_BLOCK_STAGING];
    return &row[cm_bins_number(size)];
}

bool cm_slabs_serve(cm_block_kind kind, size_t size)
{
    if (kind != CM_BLOCK_DEVICE)
        return size <= CM_LARGEST_PINNED_SLOT;
    return size >= SMALLEST_DEVICE_SLOT && size <= LARGEST_DEVICE_SLOT &&
           size == cm_bins_round(size) && size != cm_budget_footprint(size);
}

/* The slots in the fewest granules of which even the smallest requests of this size class waste at
 * most an eighth. */
static size_t slots_for_little_waste(size_t size)
{
    size_t smallest = size - cm_bins_step(size), bytes = CM_GRANULE;
    if (smallest * 8 >= cm_budget_footprint(size) * 7)
        return 1;
    while (bytes / size * smallest * 8 < bytes * 7)
        bytes += CM_GRANULE;
    return bytes / size;
}

/* A device slab with few blocks in it would waste more than it saves. So it has one slot until the
 * size is common, and also if it would tie up much of a budget. This needs the lock. */
static size_t slots_of_next(cm_block_kind kind, int device, size_t size)
{
    if (kind != CM_BLOCK_DEVICE)
        return cm_min(CM_MOST_SLOTS, LARGEST_PINNED_SLAB / size);
    size_t slots = slots_for_little_waste(size);
    bool is_common = class_for(kind, device, size)->blocks >= slots;
    return is_common && slots * size <= cm_budget(device) / 8 ? slots : 1;
}

size_t cm_slabs_next_charge(int device, size_t size)
{
    pthread_mutex_lock(&lock);
    bool has_room = cm_list_first(&class_for(CM_BLOCK_DEVICE, device, size)->with_room);
    size_t slots = slots_of_next(CM_BLOCK_DEVICE, device, size);
    pthread_mutex_unlock(&lock);
    return has_room ? 0 : cm_budget_footprint(slots * size);
}

static cm_status create(const cm_block *block, size_t slots, cm_slab **out)
{
    cm_slab *slab = cm_allocate_zeroed(sizeof *slab);
    if (!slab)
        return CM_ERROR_HOST_MEMORY;
    size_t size = slots * block->size;
    bool on_device = block->kind == CM_BLOCK_DEVICE;
    *slab = (cm_slab){.class = class_for(block->kind, block->device, block->size),
                      .slot_size = block->size,
                      .slots = slots,
                      .unused = on_device ? cm_budget_footprint(size) : size,
                      .device = block->device,
                      .kind = block->kind};
    cm_status status = on_device ? cm_budget_allocate(block->device, size, &slab->place)
                                 : cm_pages_allocate(block->device, size, &slab->place);
    if (status == CM_OK)
        *out = slab;
    else
        free(slab);
    return status;
}

static void destroy(cm_slab *slab)
{
    (slab->kind == CM_BLOCK_DEVICE ? cm_budget_free : cm_pages_free)(
        slab->device, slab->place.address, slab->slots * slab->slot_size);
    free(slab);
}

static bool is_full(const cm_slab *slab)
{
    return (size_t)__builtin_popcountll(slab->taken) == slab->slots;
}

/* False if no slab of the class has room. This needs the lock. */
static bool take_slot(size_class *class, cm_block *block)
{
    cm_link *first = cm_list_first(&class->with_room);
    if (!first)
        return false;
    cm_slab *slab = CM_OWNER(first, cm_slab, link);
    size_t slot = (size_t)__builtin_ctzll(~slab->taken);
    slab->taken |= UINT64_C(1) << slot;
    slab->unused -= block->size;
    class->blocks++;
    if (is_full(slab))
        cm_list_remove(&slab->link);

    block->slab = slab;
    block->is_in_slab = true;
    block->place = slab->place;
    block->place.address += slot * slab->slot_size;
    block->place.mapped += slot * slab->slot_size;
    return true;
}

cm_status cm_slab_allocate(cm_block *block)
{
    size_class *class = class_for(block->kind, block->device, block->size);
    pthread_mutex_lock(&lock);
    size_t slots =
        take_slot(class, block) ? 0 : slots_of_next(block->kind, block->device, block->size);
    pthread_mutex_unlock(&lock);
    if (slots == 0)
        return CM_OK;

    cm_slab *slab;
    cm_status status = create(block, slots, &slab);
    if (status == CM_ERROR_DEVICE_MEMORY && slots > 1)
        status = create(block, 1, &slab);
    CM_TRY(status);
    pthread_mutex_lock(&lock);
    cm_list_prepend(&class->with_room, &slab->link);
    cm_list_append(&all, &slab->among_all);
    take_slot(class, block);
    pthread_mutex_unlock(&lock);
    return CM_OK;
}

bool cm_slab_take_larger(cm_block *block)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t size = cm_bins_round(cm_max(block->size, SMALLEST_DEVICE_SLOT));
         size <= LARGEST_DEVICE_SLOT && !found; size = cm_bins_round(size + 1))
        found = take_slot(class_for(CM_BLOCK_DEVICE, block->device, size), block);
    pthread_mutex_unlock(&lock);
    return found;
}

void cm_slab_free(cm_block *block)
{
    cm_slab *slab = block->slab;
    size_t slot = (size_t)(block->place.address - slab->place.address) / slab->slot_size;
    pthread_mutex_lock(&lock);
    if (is_full(slab))
        cm_list_append(&slab->class->with_room, &slab->link);
    slab->taken &= ~(UINT64_C(1) << slot);
    slab->unused += block->size;
    slab->class->blocks--;
    bool is_empty = slab->taken == 0;
    if (is_empty) {
        cm_list_remove(&slab->link);
        cm_list_remove(&slab->among_all);
    }
    pthread_mutex_unlock(&lock);
    if (is_empty)
        destroy(slab);
}

void cm_slab_count_user(cm_slab *slab, int change)
{
    atomic_fetch_add_explicit(&slab->users, change, memory_order_relaxed);
}

size_t cm_slabs_unused(cm_counter counter)
{
    if (counter != CM_COUNT_DEVICE_BYTES && counter != CM_COUNT_HOST_BYTES &&
        counter != CM_COUNT_STAGING_BYTES)
        return 0;
    cm_block_kind kind = counter == CM_COUNT_DEVICE_BYTES ? CM_BLOCK_DEVICE
                         : counter == CM_COUNT_HOST_BYTES ? CM_BLOCK_PINNED
                                                          : CM_BLOCK_STAGING;
    size_t bytes = 0;
    pthread_mutex_lock(&lock);
    for (const cm_link *link = cm_list_first(&all); link; link = cm_list_next(&all, link)) {
        const cm_slab *slab = CM_OWNER(link, cm_slab, among_all);
        if (slab->kind == kind && (kind == CM_BLOCK_STAGING || slab->users > 0))
            bytes += slab->unused;
    }
    pthread_mutex_unlock(&lock);
    return bytes;
}
