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

/* Addresses that are not both mapped and granted fault when touched. */
cm_status cm_sim_granule(int device, size_t *out);
cm_status cm_sim_reserve(int device, size_t size, cm_place *out);
void cm_sim_unreserve(int device, void *start, size_t size);
cm_status cm_sim_map(int device, void *start, size_t size);
void cm_sim_unmap(int device, void *start, size_t size);
cm_status cm_sim_grant(int device, void *start, size_t size, int user);

#endif
