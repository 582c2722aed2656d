/* The library's one lock, and the condition variable that goes with it. */
#include "base/lock.h"
#include "base/sizes.h"

enum {
    TRIES = 24,
    LONGEST_BACKOFF = 256
};

_Alignas(CM_CACHE_LINE) pthread_mutex_t cm_mutex = PTHREAD_MUTEX_INITIALIZER;

static _Alignas(CM_CACHE_LINE) pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int sleepers;

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* It is held for a hundredth of the time that a sleep and a wake-up take, so this spins first. Each
 * try takes the mutex's cache line from its holder, so they get rarer. */
void cm_lock_when_free(void)
{
    for (size_t tries = 0, backoff = 1; tries < TRIES; tries++) {
        for (size_t i = 0; i < backoff; i++)
            relax();
        if (pthread_mutex_trylock(&cm_mutex) == 0)
            return;
        backoff = cm_min(2 * backoff, LONGEST_BACKOFF);
    }
    pthread_mutex_lock(&cm_mutex);
}

void cm_await_change(void)
{
    sleepers++;
    pthread_cond_wait(&changed, &cm_mutex);
    sleepers--;
}

void cm_announce_change(void)
{
    if (sleepers > 0)
        pthread_cond_broadcast(&changed);
}

/* The thread that held it is not in the child. */
static void reset(void)
{
    pthread_mutex_init(&cm_mutex, NULL);
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset);
}
