#include "barriers.h"

#include "suite.h"

#include <unistd.h>

static void lift(void *held)
{
    barrier_lift(held);
}

barrier *new_barrier(void)
{
    barrier *made = memset(new_memory(CM_MEMORY_PINNED, sizeof *made), 0, sizeof *made);
    return own(OWNED_BLOCKAGE, made, lift);
}

static bool is_set(const uint32_t *flag)
{
    return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

static void hold_this_thread(void *argument)
{
    const uint32_t nap = 500;
    barrier *held = argument;
    __atomic_store_n(&held->reached, 1, __ATOMIC_RELEASE);
    for (uint32_t slept = 0; slept < held->microseconds && !is_set(&held->lifted); slept += nap)
        usleep(nap);
    __atomic_store_n(&held->passed, 1, __ATOMIC_RELEASE);
}

void kernel_barrier(cm_stream stream, barrier *held, unsigned microseconds)
{
    held->microseconds = microseconds;
    if (on_gpu())
        kernel_gate(stream, &held->lifted, microseconds);
    else
        assert_ok(cm_sim_launch(stream, hold_this_thread, held));
}

void barrier_lift(barrier *held)
{
    __atomic_store_n(&held->lifted, 1, __ATOMIC_RELEASE);
}

bool barrier_was_reached(const barrier *held)
{
    return is_set(&held->reached);
}

bool barrier_was_passed(const barrier *held)
{
    return is_set(&held->passed);
}

void let_it_reach_its_wait(const errand *waiter, const barrier *held)
{
    while (!errand_has_begun(waiter))
        usleep(100);
    if (on_gpu())
        usleep(50000);
    while (!on_gpu() && !barrier_was_reached(held) && !errand_is_done(waiter))
        usleep(100);
}
