/* A mutex for the locks that every launch takes. Unlocking is a plain store, and many can be locked
 * with two atomic operations in all. Zeroed means unlocked. */
#ifndef CM_BASE_MUTEX_H
#define CM_BASE_MUTEX_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* It has two doors. A thread marks one, then looks at the other, and has the mutex if that is
 * unmarked. The second is for cm_mutex_try_all(). */
typedef struct cm_mutex {
    atomic_int taken;
    atomic_short sleepers;
    atomic_char in_bulk;
} cm_mutex;

enum {
    CM_BULK_ASKED = 1,
    CM_BULK_HELD = 2
};

void cm_mutex_await(cm_mutex *mutex);
void cm_mutex_await_bulk(cm_mutex *mutex);
void cm_mutex_wake(cm_mutex *mutex);

/* The mutex is read after it opens, so its memory must outlive its last user. */
static inline void cm_mutex_untake(cm_mutex *mutex)
{
    atomic_store_explicit(&mutex->taken, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&mutex->sleepers, memory_order_relaxed))
        cm_mutex_wake(mutex);
}

static inline bool cm_mutex_try(cm_mutex *mutex)
{
    if (atomic_exchange(&mutex->taken, 1))
        return false;
    if (!mutex->in_bulk)
        return true;
    cm_mutex_untake(mutex);
    return false;
}

static inline void cm_mutex_lock(cm_mutex *mutex)
{
    if (atomic_exchange(&mutex->taken, 1))
        cm_mutex_await(mutex);
    if (mutex->in_bulk)
        cm_mutex_await_bulk(mutex);
}

/* Locks all or none; a repeat makes it none. Whoever holds them must not wait for one of their
 * like. */
bool cm_mutex_try_all(cm_mutex *const *mutexes, size_t count);

static inline void cm_mutex_unlock(cm_mutex *mutex)
{
    if (atomic_load_explicit(&mutex->in_bulk, memory_order_relaxed) == CM_BULK_HELD)
        atomic_store_explicit(&mutex->in_bulk, 0, memory_order_release);
    else
        cm_mutex_untake(mutex);
}

#endif
