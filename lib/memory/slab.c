/* A slab is one registration, cut into up to 64 slots of one size. */
#include "base/heap.h"
#include "base/list.h"
#include "memory/pages.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define LARGEST_SLAB (2 * CM_MIB)

struct cm_slab {
    cm_link link, among_all;
    cm_place place;
    size_t slot_size, slots;
    uint64_t taken;
    atomic_int users; /* buffers that have a slot */
    int device;
    bool is_staging;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cm_link all, with_room[2][CM_LARGEST_SLOT / CM_ALIGNMENT + 1];

static bool is_full(const cm_slab *slab)
{
    return (size_t)__builtin_popcountll(slab->taken) == slab->slots;
}

static cm_status create(int device, size_t size, bool is_staging, cm_slab **out)
{
    cm_slab *slab = cm_allocate_zeroed(sizeof *slab);
    if (!slab)
        return CM_ERROR_HOST_MEMORY;
    *slab = (cm_slab){.slot_size = size,
                      .slots = cm_min(64, LARGEST_SLAB / size),
                      .device = device,
                      .is_staging = is_staging};
    cm_status status = cm_pages_allocate(device, slab->slots * size, &slab->place);
    if (status == CM_OK)
        *out = slab;
    else
        free(slab);
    return status;
}

cm_status cm_slab_allocate(int device, size_t size, bool is_staging, cm_place *out, cm_slab **slab)
{
    cm_link *list = &with_room[is_staging][size / CM_ALIGNMENT];
    pthread_mutex_lock(&lock);
    if (!cm_list_first(list)) {
        pthread_mutex_unlock(&lock);
        cm_slab *created;
        cm_status status = create(device, size, is_staging, &created);
        if (status != CM_OK)
            return status;
        pthread_mutex_lock(&lock);
        cm_list_prepend(list, &created->link);
        cm_list_append(&all, &created->among_all);
    }
    cm_slab *first = CM_OWNER(list->next, cm_slab, link);
    size_t slot = (size_t)__builtin_ctzll(~first->taken);
    first->taken |= UINT64_C(1) << slot;
    if (is_full(first))
        cm_list_remove(&first->link);
    pthread_mutex_unlock(&lock);

    *out = first->place;
    out->address += slot * size;
    out->mapped += slot * size;
    *slab = first;
    return CM_OK;
}

void cm_slab_free(cm_slab *slab, const void *memory)
{
    size_t slot = (size_t)((const char *)memory - slab->place.address) / slab->slot_size;
    pthread_mutex_lock(&lock);
    if (is_full(slab))
        cm_list_append(&with_room[slab->is_staging][slab->slot_size / CM_ALIGNMENT], &slab->link);
    slab->taken &= ~(UINT64_C(1) << slot);
    bool empty = slab->taken == 0;
    if (empty) {
        cm_list_remove(&slab->link);
        cm_list_remove(&slab->among_all);
    }
    pthread_mutex_unlock(&lock);

    if (empty) {
        cm_pages_free(slab->device, slab->place.address, slab->slots * slab->slot_size);
        free(slab);
    }
}

void cm_slab_count_user(cm_slab *slab, int change)
{
    atomic_fetch_add_explicit(&slab->users, change, memory_order_relaxed);
}

size_t cm_slabs_unused(cm_counter counter)
{
    if (counter != CM_COUNT_HOST_BYTES && counter != CM_COUNT_STAGING_BYTES)
        return 0;
    size_t bytes = 0;
    pthread_mutex_lock(&lock);
    for (const cm_link *link = cm_list_first(&all); link; link = cm_list_next(&all, link)) {
        const cm_slab *slab = CM_OWNER(link, cm_slab, among_all);
        if (counter == CM_COUNT_STAGING_BYTES ? slab->is_staging : slab->users > 0)
            bytes += (slab->slots - (size_t)__builtin_popcountll(slab->taken)) * slab->slot_size;
    }
    pthread_mutex_unlock(&lock);
    return bytes;
}
