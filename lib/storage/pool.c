#include "storage/pool.h"

#include "base/heap.h"

#include <stdlib.h>

/* Checking mode keeps this many freed handles, to recognise their use. */
enum {
    QUARANTINE = 16384
};

static cm_mutex lock;
static cm_link used, unused;
static size_t used_count;
static cm_buffer *quarantine[QUARANTINE];
static size_t quarantined;

cm_storage *cm_pool_take(void)
{
    cm_mutex_lock(&lock);
    cm_storage *storage;
    if (cm_list_first(&unused)) {
        storage = CM_OWNER(unused.next, cm_storage, in_pool);
        cm_list_remove(&storage->in_pool);
    } else {
        storage = cm_allocate_lines(sizeof *storage); /* threads write their own at each call */
    }
    if (storage) {
        cm_list_append(&used, &storage->in_pool);
        used_count++;
    }
    cm_mutex_unlock(&lock);
    return storage;
}

void cm_pool_give(cm_storage *storage)
{
    cm_mutex_lock(&lock);
    cm_list_remove(&storage->in_pool);
    cm_list_prepend(&unused, &storage->in_pool);
    used_count--;
    cm_mutex_unlock(&lock);
}

void cm_handle_free(cm_buffer *buffer)
{
    if (cm_checking()) {
        cm_mutex_lock(&lock);
        cm_buffer **slot = &quarantine[quarantined++ % QUARANTINE];
        cm_buffer *oldest = *slot;
        *slot = buffer;
        cm_mutex_unlock(&lock);
        buffer = oldest;
    }
    free(buffer);
}

void cm_pool_visit(void (*visit)(cm_storage *storage))
{
    cm_mutex_lock(&lock);
    for (cm_link *link = cm_list_first(&used); link; link = cm_list_next(&used, link)) {
        cm_storage *storage = CM_OWNER(link, cm_storage, in_pool);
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
    for (cm_link *link = alive ? NULL : cm_list_first(&unused), *next; link; link = next) {
        next = cm_list_next(&unused, link);
        free(CM_OWNER(link, cm_storage, in_pool));
    }
    if (!alive) {
        unused = (cm_link){0};
        for (size_t i = 0; i < cm_min(quarantined, QUARANTINE); i++) {
            free(quarantine[i]);
            quarantine[i] = NULL;
        }
        quarantined = 0;
    }
    cm_mutex_unlock(&lock);
    if (alive)
        return cm_fail(CM_ERROR_BUSY, "%zu buffers still have a reference or an open access",
                       alive);
    return CM_OK;
}
