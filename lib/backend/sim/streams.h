/* Simulated streams and events. */
#ifndef CM_BACKEND_SIM_STREAMS_H
#define CM_BACKEND_SIM_STREAMS_H

#include "backend/backend.h"

void cm_sim_streams_start(void);
void cm_sim_drain(void);
/* Queues `run` on a copy of `size` bytes of `argument`. */
cm_status cm_sim_enqueue(const cm_queue *queue, void (*run)(void *), void *argument, size_t size);
cm_status cm_sim_create_stream(int device, cm_stream *out);
cm_status cm_sim_destroy_stream(cm_stream stream);
cm_status cm_sim_identify(cm_stream stream, int device, cm_queue *out);
cm_status cm_sim_synchronize(const cm_queue *queue);
cm_status cm_sim_create_event(int device, cm_event **out);
void cm_sim_destroy_event(cm_event *event);
cm_status cm_sim_record(const cm_queue *queue, cm_event *event);
cm_status cm_sim_wait(const cm_queue *queue, cm_event *event);
cm_status cm_sim_synchronize_event(cm_event *event);
cm_status cm_sim_query(cm_event *event, bool *done);
cm_status cm_sim_poll(cm_event *event, bool *done);

#endif
