#ifndef TEST_BARRIERS_H
#define TEST_BARRIERS_H

#include <cmbuffer.h>

/* A gate that holds the simulated device too, which needs a seed: the thread that waits for the
 * kernel is kept in it. Any thread may lift it or ask about it.
 */
typedef struct barrier {
    uint32_t lifted, passed;
    uint32_t reached, microseconds; /* The simulated device's. */
} barrier;

/* The teardown lifts it before it joins any thread. */
barrier *new_barrier(void);

void kernel_barrier(cm_stream stream, barrier *held, unsigned microseconds);
void barrier_lift(barrier *held);
bool barrier_was_reached(const barrier *held);
bool barrier_was_passed(const barrier *held);

#endif
