/* Queueing on simulated streams, and waiting for them. */
#ifndef CM_BACKEND_SIM_STREAMS_H
#define CM_BACKEND_SIM_STREAMS_H

#include "backend/backend.h"
#include "backend/sim/tasks.h"

cm_status cm_sim_synchronize(const cm_queue *queue);
cm_status cm_sim_synchronize_device(int device);
void cm_sim_streams_stop(void);

/* Queues `run` on a copy of `size` bytes of `argument`. */
cm_status cm_sim_enqueue(const cm_queue *queue, void (*run)(void *), void *argument, size_t size);

/* These need cm_sim_lock held. One makes the stream's later work wait for `when`, and the other
 * gives the moment when its work so far is over. */
cm_status cm_sim_follow(cm_stream handle, cm_sim_moment when);
cm_status cm_sim_mark(cm_stream handle, cm_sim_moment *out);

#endif
