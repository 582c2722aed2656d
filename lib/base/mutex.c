#include "base/mutex.h"

#include "base/sizes.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPINS = 2000,
    YIELDS = 50,
    FEWEST_IN_BULK = 6
};

/* The fence that unlocking leaves out, run on all threads by the one that is about to sleep. After
 * it, each unlock either has become visible or will see the sleeper. */
static bool fence_all_threads(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0) == 0 &&
           syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0) == 0;
}

void cm_mutex_await(cm_mutex *mutex)
{
    for (int i = 0; i < SPINS + YIELDS; i++) {
        if (!atomic_load_explicit(&mutex->taken, memory_order_relaxed) &&
            !atomic_exchange(&mutex->taken, 1))
            return;
        if (i >= SPINS)
            sched_yield();
    }
    mutex->sleepers++;
    bool may_sleep = fence_all_threads();
    while (atomic_exchange(&mutex->taken, 1))
        if (may_sleep)
            syscall(SYS_futex, &mutex->taken, FUTEX_WAIT_PRIVATE, 1, NULL);
        else
            sched_yield();
    mutex->sleepers--;
}

void cm_mutex_wake(cm_mutex *mutex)
{
    syscall(SYS_futex, &mutex->taken, FUTEX_WAKE_PRIVATE, 1);
}

void cm_mutex_await_bulk(cm_mutex *mutex)
{
    for (unsigned looks = 0; mutex->in_bulk; looks++)
        if (looks >= SPINS)
            sched_yield();
}

static bool try_each(cm_mutex *const *mutexes, size_t count)
{
    size_t locked = 0;
    while (locked < count && cm_mutex_try(mutexes[locked]))
        locked++;
    for (size_t i = 0; locked < count && i < locked; i++)
        cm_mutex_untake(mutexes[i]);
    return locked == count;
}

bool cm_mutex_try_all(cm_mutex *const *mutexes, size_t count)
{
    static _Alignas(CM_CACHE_LINE) atomic_bool is_asking; /* one thread at a time marks */
    if (count < FEWEST_IN_BULK || atomic_exchange(&is_asking, true))
        return try_each(mutexes, count);
    cm_mutex *const *end = mutexes + count, *const *asked = mutexes, *const *held = mutexes;
    for (cm_mutex *next; asked < end && !(next = *asked)->in_bulk; asked++)
        atomic_store_explicit(&next->in_bulk, CM_BULK_ASKED, memory_order_relaxed);
    atomic_store_explicit(&is_asking, false, memory_order_release);
    __sync_synchronize();

    for (cm_mutex *next; held < asked && !(next = *held)->taken; held++)
        atomic_store_explicit(&next->in_bulk, CM_BULK_HELD, memory_order_relaxed);
    while (held < end && asked > mutexes)
        atomic_store_explicit(&(*--asked)->in_bulk, 0, memory_order_release);
    return held == end;
}
