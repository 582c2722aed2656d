/* The library's one lock, and the condition variable that goes with it. */
#include "base/lock.h"

/* It is held so briefly that spinning a little beats sleeping. */
pthread_mutex_t cm_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int sleepers;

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
    cm_mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset);
}
