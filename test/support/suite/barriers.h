#ifndef TEST_BARRIERS_H
#define TEST_BARRIERS_H

#include "errands.h"

#include <cmbuffer.h>

/* Only a test that fails runs out of it. */
enum {
    PATIENCE_MICROSECONDS = 10000000
};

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

/* The simulated device runs a kernel on the thread that waits for it. A GPU gives no such sign, and
 * a thread that is later than this only makes the test easier to pass. */
void let_it_reach_its_wait(const errand *waiter, const barrier *held);

#endif
