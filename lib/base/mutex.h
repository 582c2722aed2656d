/* A mutex for the locks that every launch takes. Unlocking is a plain store, which makes a pair
 * cost half as much as pthread's, and an idle acquire is little else. Zeroed means unlocked. */
#ifndef CM_BASE_MUTEX_H
#define CM_BASE_MUTEX_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct cm_mutex {
    atomic_int taken, sleepers;
} cm_mutex;

void cm_mutex_await(cm_mutex *mutex);
void cm_mutex_wake(cm_mutex *mutex);

static inline bool cm_mutex_try(cm_mutex *mutex)
{
    return !atomic_exchange_explicit(&mutex->taken, 1, memory_order_acquire);
}

static inline void cm_mutex_lock(cm_mutex *mutex)
{
    if (!cm_mutex_try(mutex))
        cm_mutex_await(mutex);
}

/* The mutex is read after it opens, so its memory must outlive its last user. */
static inline void cm_mutex_unlock(cm_mutex *mutex)
{
    atomic_store_explicit(&mutex->taken, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&mutex->sleepers, memory_order_relaxed))
        cm_mutex_wake(mutex);
}

#endif
