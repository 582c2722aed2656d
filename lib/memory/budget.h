/* The setting device_budget, and the device memory that counts against it. None of this needs the
 * lock, and all but allocating and freeing may run under it. */
#ifndef CM_MEMORY_BUDGET_H
#define CM_MEMORY_BUDGET_H

#include "base/settings.h"
#include "memory/block.h"

static inline bool cm_has_budget(void)
{
    return cm_settings[CM_SETTING_DEVICE_BUDGET];
}

/* SIZE_MAX if there is none. */
size_t cm_budget(int device);

/* What is left of it. */
size_t cm_budget_room(int device);

/* CUDA takes memory from the device in granules. */
#define CM_GRANULE (2 * CM_MIB)

/* What one allocation takes from the device. A custom allocator's rounding is unknown, so with one
 * this is just `size`. */
size_t cm_budget_footprint(size_t size);
void cm_budget_set_custom_allocator(bool has_one);

/* Refuse a size that could never fit: of an allocation, and of mapped memory. */
cm_status cm_budget_allow(int device, size_t size);
cm_status cm_budget_allow_mapped(int device, size_t size);

/* The back end's allocate and free, with their footprint charged and refunded. */
cm_status cm_budget_allocate(int device, size_t size, cm_place *out);
void cm_budget_free(int device, void *memory, size_t size);

/* For device memory from elsewhere. */
cm_status cm_budget_charge(int device, size_t size);
void cm_budget_refund(int device, size_t size);

#endif
