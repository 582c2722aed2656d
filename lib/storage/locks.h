/* Locking storages: one, or any number in any order. */
#ifndef CM_STORAGE_LOCKS_H
#define CM_STORAGE_LOCKS_H

#include "base/pause.h"
#include "storage/storage.h"

/* A swap may come between finding the storage and locking it. Storages are never freed while the
 * runtime runs, so locking the wrong one is harmless. The caller must not block before it unlocks.
 */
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
    cm_mutex_unlock(&storage->lock);
}

typedef struct cm_locks {
    cm_pausable pausable;
    cm_storage **storages; /* each once; the owner supplies the room */
    size_t count;
} cm_locks;

/* The storage that entry `i` of a list stands for just now, or NULL. */
typedef cm_storage *cm_storage_at(const void *list, size_t i);

static inline bool cm_locks_have(const cm_locks *locks, const cm_storage *storage)
{
    return atomic_load_explicit(&storage->holder, memory_order_relaxed) == locks;
}

static inline void cm_locks_release_one(cm_storage *storage)
{
    atomic_store_explicit(&storage->holder, NULL, memory_order_relaxed);
    cm_unlock(storage);
}

/* Keeps the list, so that a pause can take them back. */
static inline void cm_locks_release(const cm_locks *locks)
{
    for (cm_storage **next = locks->storages, **end = next + locks->count; next < end; next++)
        cm_locks_release_one(*next);
}

/* Gives NULL once it has all, or else the storage that stood in the way. */
__attribute__((always_inline)) static inline cm_storage *
cm_locks_try(cm_locks *locks, cm_storage_at *at, const void *list, size_t count)
{
    cm_storage **next = locks->storages, *obstacle = NULL;
    for (size_t i = 0; i < count; i++) {
        cm_storage *storage = at(list, i);
        if (!storage)
            continue;
        if (cm_mutex_try(&storage->lock)) {
            atomic_store_explicit(&storage->holder, locks, memory_order_relaxed);
            *next++ = storage;
            if (at(list, i) == storage)
                continue;
        } else if (cm_locks_have(locks, storage) && at(list, i) == storage) {
            continue;
        }
        obstacle = storage;
        break;
    }
    locks->count = (size_t)(next - locks->storages);
    return obstacle;
}

void cm_locks_contend(cm_locks *locks, cm_storage_at *at, const void *list, size_t count,
                      cm_storage *obstacle);

__attribute__((always_inline)) static inline void cm_locks_take(cm_locks *locks, cm_storage_at *at,
                                                                const void *list, size_t count)
{
    cm_storage *obstacle = cm_locks_try(locks, at, list, count);
    if (obstacle)
        cm_locks_contend(locks, at, list, count, obstacle);
}

/* Takes what was released, whichever handles it belongs to by now. */
void cm_locks_retake(cm_locks *locks);

/* From now on, this thread's pauses let go of these locks. */
void cm_locks_allow_pauses(cm_locks *locks);

/* Within a pause of many locks, takes a few of them for a while. The list may hold repeats. */
void cm_locks_borrow(cm_locks *few);
void cm_locks_give_back(cm_locks *few);

#endif
