#include "storage/pool.h"

#include "base/heap.h"

#include <stdlib.h>

enum {
    PER_SHELF = 32
};

typedef struct shelf {
    struct {
        _Alignas(CM_CACHE_LINE) cm_storage storage; /* threads write their own at each call */
    } places[PER_SHELF];
    struct shelf *next;
} shelf;

static cm_mutex lock;
static shelf *shelves;
static cm_storage *unused;
static size_t used_count;

static void keep(cm_storage *storage)
{
    storage->next_unused = unused;
    unused = storage;
}

static void add_shelf(void)
{
    shelf *added = cm_allocate_lines(sizeof *added);
    if (!added)
        return;
    added->next = shelves;
    shelves = added;
    for (size_t i = PER_SHELF; i-- > 0;)
        keep(&added->places[i].storage);
}

/* A thread that still locks the storage for an earlier owner reads none of these fields. */
cm_storage *cm_pool_take(cm_buffer *owner, size_t size, int device, unsigned flags)
{
    cm_mutex_lock(&lock);
    if (!unused)
        add_shelf();
    cm_storage *storage = unused;
    if (storage) {
        unused = storage->next_unused;
        storage->next_unused = NULL;
        used_count++;
        storage->owner = owner;
        storage->ranges = cm_ranges_make(size, CM_NOWHERE);
        storage->capacity = size;
        storage->device = device;
        storage->flags = (uint8_t)flags;
    }
    cm_mutex_unlock(&lock);
    return storage;
}

void cm_pool_give(cm_storage *storage)
{
    cm_mutex_lock(&lock);
    keep(storage);
    used_count--;
    cm_mutex_unlock(&lock);
}

void cm_pool_visit(void (*visit)(cm_storage *storage))
{
    cm_mutex_lock(&lock);
    for (shelf *next = shelves; next; next = next->next)
        for (size_t i = 0; i < PER_SHELF; i++) {
            cm_storage *storage = &next->places[i].storage;
            if (!cm_mutex_try(&storage->lock))
                continue;
            if (storage->owner)
                visit(storage);
            cm_mutex_unlock(&storage->lock);
        }
    cm_mutex_unlock(&lock);
}

cm_status cm_pool_empty(void)
{
    cm_mutex_lock(&lock);
    size_t alive = used_count;
    while (!alive && shelves) {
        shelf *next = shelves->next;
        free(shelves);
        shelves = next;
        unused = NULL;
    }
    cm_mutex_unlock(&lock);
    if (alive)
        return cm_fail(CM_ERROR_BUSY, "%zu buffers still have a reference or an open access",
                       alive);
    return CM_OK;
}
