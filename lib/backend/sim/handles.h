/* Which simulated stream a handle stands for, and whether it captures. */
#ifndef CM_BACKEND_SIM_HANDLES_H
#define CM_BACKEND_SIM_HANDLES_H

#include "backend/backend.h"
#include "backend/sim/tasks.h"

cm_status cm_sim_create_stream(int device, bool blocking, cm_stream *out);
cm_status cm_sim_destroy_stream(cm_stream handle);
cm_status cm_sim_identify(cm_stream handle, int device, cm_queue *out);
cm_status cm_sim_confirm(const cm_queue *queue, bool *same);

/* The rest need cm_sim_lock held. */
cm_status cm_sim_line_of(cm_stream handle, cm_sim_line **out);
bool cm_sim_any_captures(void);

/* Frees all but the streams that the program has yet to destroy. */
void cm_sim_handles_stop(void);

#endif
