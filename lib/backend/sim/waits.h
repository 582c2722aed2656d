/* Waiting for simulated work. A thread runs what it waits for and nothing else, in an order that
 * the seed picks. All but the first need cm_sim_lock held, and let go of it meanwhile. */
#ifndef CM_BACKEND_SIM_WAITS_H
#define CM_BACKEND_SIM_WAITS_H

#include "backend/sim/tasks.h"

void cm_sim_waits_start(void);

/* Returns once `when` has passed. */
void cm_sim_await(cm_sim_moment when);

/* The same, but it gives up where it would have to wait for another thread. */
void cm_sim_hasten(cm_sim_moment when);

/* Waits for all that has been queued so far. */
void cm_sim_await_all(void);

#endif
