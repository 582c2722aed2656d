/* Simulated memory: ordinary memory, and a record of what each address range stands for. */
#ifndef CM_BACKEND_SIM_MEMORY_H
#define CM_BACKEND_SIM_MEMORY_H

#include "backend/backend.h"

bool cm_sim_are_peers(int device, int peer);
size_t cm_sim_device_memory(int device);
cm_status cm_sim_allocate(int device, size_t size, cm_place *out);
cm_status cm_sim_allocate_write_combined(int device, size_t size, cm_place *out);
cm_status cm_sim_pin(int device, void *memory, size_t size, cm_place *out);
cm_status cm_sim_adopt(int device, void *memory, size_t size, cm_place *out, bool *adopted);
void cm_sim_forget(int device, void *memory); /* undoes any of those four */
cm_status cm_sim_locate(const void *memory, size_t size, cm_place *out, cm_memory_kind *kind);

#endif
