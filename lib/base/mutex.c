#include "base/mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SPINS = 2000
};

void cm_mutex_await(cm_mutex *mutex)
{
    for (int i = 0; i < SPINS; i++)
        if (!atomic_load_explicit(&mutex->taken, memory_order_relaxed) && cm_mutex_try(mutex))
            return;

    /* An unlock has no fence, so it can miss a sleeper that is just arriving. */
    static const struct timespec timeout = {.tv_nsec = 1000000};
    mutex->sleepers++;
    while (!cm_mutex_try(mutex))
        syscall(SYS_futex, &mutex->taken, FUTEX_WAIT_PRIVATE, 1, &timeout);
    mutex->sleepers--;
}

void cm_mutex_wake(cm_mutex *mutex)
{
    syscall(SYS_futex, &mutex->taken, FUTEX_WAKE_PRIVATE, 1);
}
