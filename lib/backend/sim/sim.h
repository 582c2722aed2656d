/* What the files of the simulated back end share. */
#ifndef CM_BACKEND_SIM_SIM_H
#define CM_BACKEND_SIM_SIM_H

#include "backend/backend.h"

/* One fallible step: CM_ERROR_DEVICE if cm_sim_fail() picks it. */
cm_status cm_sim_step(const char *what);

/* streams.c */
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

/* memory.c */
size_t cm_sim_device_memory(int device);
cm_status cm_sim_allocate(int device, size_t size, cm_place *out);
cm_status cm_sim_allocate_write_combined(int device, size_t size, cm_place *out);
cm_status cm_sim_pin(int device, void *memory, size_t size, cm_place *out);
cm_status cm_sim_adopt(int device, void *memory, size_t size, cm_place *out, bool *adopted);
void cm_sim_forget(int device, void *memory); /* undoes any of those four */
cm_status cm_sim_locate(const void *memory, size_t size, cm_place *out, cm_memory_kind *kind);

#endif
