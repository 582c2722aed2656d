/* Locking storages: one, or several in address order. */
#ifndef CM_STORAGE_LOCKS_H
#define CM_STORAGE_LOCKS_H

#include "storage/storage.h"

/* A swap may come between finding the storage and locking it. Storages are never freed while the
 * runtime runs, so locking the wrong one is harmless. */
static inline cm_storage *cm_lock(const cm_buffer *buffer)
{
    for (;;) {
        cm_storage *storage = buffer->root->storage;
        cm_mutex_lock(&storage->lock);
        if (buffer->root->storage == storage)
            return storage;
        cm_mutex_unlock(&storage->lock);
    }
}

static inline void cm_unlock(cm_storage *storage)
{
    cm_ranges_trim(&storage->ranges);
    cm_mutex_unlock(&storage->lock);
}

/* Sorts `storages`, drops repeats and NULLs, locks the rest and returns their number. */
size_t cm_lock_storages(cm_storage **storages, size_t count);
/* The same for the storages of `buffers`, which may be NULL. */
size_t cm_lock_buffers(cm_buffer *const *buffers, size_t count, cm_storage **storages);
void cm_unlock_all(cm_storage *const *storages, size_t count);

#endif
