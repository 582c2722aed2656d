/* Launching a recorded graph. */
#ifndef CM_BACKEND_SIM_REPLAY_H
#define CM_BACKEND_SIM_REPLAY_H

#include "backend/sim/recording.h"

cm_status cm_sim_launch_graph(const cm_queue *queue, cm_graph *graph);

#endif
