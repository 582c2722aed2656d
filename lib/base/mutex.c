#include "base/mutex.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPINS = 2000,
    YIELDS = 50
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
        if (!atomic_load_explicit(&mutex->taken, memory_order_relaxed) && cm_mutex_try(mutex))
            return;
        if (i >= SPINS)
            sched_yield();
    }
    mutex->sleepers++;
    bool may_sleep = fence_all_threads();
    while (!cm_mutex_try(mutex))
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
