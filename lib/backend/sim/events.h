/* Simulated events. Each stands for the end of its stream's work when it was recorded. */
#ifndef CM_BACKEND_SIM_EVENTS_H
#define CM_BACKEND_SIM_EVENTS_H

#include "backend/backend.h"

cm_status cm_sim_create_event(int device, cm_event **out);
void cm_sim_destroy_event(cm_event *event);
cm_status cm_sim_record(const cm_queue *queue, cm_event *event);
cm_status cm_sim_wait(const cm_queue *queue, cm_event *event);
cm_status cm_sim_synchronize_event(cm_event *event);
cm_status cm_sim_query(cm_event *event, bool *done);
cm_status cm_sim_poll(cm_event *event, bool *done);

#endif
