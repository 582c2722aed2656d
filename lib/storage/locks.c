#include "storage/locks.h"

#include <pthread.h>

static void wait_for_each(cm_locks *locks, cm_storage_at *at, const void *list, size_t count)
{
    locks->count = 0;
    for (size_t i = 0; i < count; i++)
        for (cm_storage *storage; (storage = at(list, i)) && !cm_locks_have(locks, storage);) {
            cm_mutex_lock(&storage->lock);
            if (at(list, i) != storage) {
                cm_unlock(storage);
                continue;
            }
            atomic_store_explicit(&storage->holder, locks, memory_order_relaxed);
            locks->storages[locks->count++] = storage;
        }
}

/* The first wait is with no lock held, so it delays no one. If that is not enough: only one thread
 * at a time waits for a lock while it has others, so the order does not matter. */
void cm_locks_contend(cm_locks *locks, cm_storage_at *at, const void *list, size_t count,
                      cm_storage *obstacle)
{
    static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
    cm_locks_release(locks);
    if (count == 1) {
        wait_for_each(locks, at, list, count);
        return;
    }
    cm_mutex_lock(&obstacle->lock);
    cm_unlock(obstacle);
    if (!cm_locks_try(locks, at, list, count))
        return;
    cm_locks_release(locks);
    pthread_mutex_lock(&turnstile);
    wait_for_each(locks, at, list, count);
    pthread_mutex_unlock(&turnstile);
}

static cm_storage *element_at(const void *storages, size_t i)
{
    return ((cm_storage *const *)storages)[i];
}

void cm_locks_retake(cm_locks *locks)
{
    cm_locks_take(locks, element_at, locks->storages, locks->count);
}

static void let_go(cm_pausable *pausable)
{
    cm_locks_release(CM_OWNER(pausable, cm_locks, pausable));
}

static void take_back(cm_pausable *pausable)
{
    cm_locks_retake(CM_OWNER(pausable, cm_locks, pausable));
}

void cm_locks_allow_pauses(cm_locks *locks)
{
    locks->pausable = (cm_pausable){let_go, take_back};
    cm_held_locks = &locks->pausable;
}

void cm_locks_borrow(cm_locks *few)
{
    cm_locks_retake(few);
    cm_locks_allow_pauses(few);
}

void cm_locks_give_back(cm_locks *few)
{
    cm_held_locks = NULL;
    cm_locks_release(few);
}
