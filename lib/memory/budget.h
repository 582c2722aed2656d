/* The setting device_budget: a ledger of the device memory that the library holds, and what the
 * layers below spill/ know of spilling. */
#ifndef CM_MEMORY_BUDGET_H
#define CM_MEMORY_BUDGET_H

#include "base/settings.h"
#include "memory/block.h"

#include <stdatomic.h>

struct cm_claims;
struct cm_storage;

typedef struct cm_spiller {
    /* Spills, for a block of `size`, until `room` bytes of the budget are left or cached.
     * CM_ERROR_DEVICE_MEMORY, with no message, if nothing is left to spill. If `heir` is not NULL,
     * it may get a victim's block instead. No lock may be held. */
    cm_status (*make_room)(int device, size_t size, size_t room, cm_block **heir);
    /* At the end of each attempt of a call: first with its locks, and then without. The second is
     * true if a call that ran out of memory should start again. */
    void (*note)(const struct cm_claims *set, cm_status status);
    bool (*follow_up)(struct cm_claims *set, cm_status status);
    void (*forget)(struct cm_storage *storage);
} cm_spiller;

/* NULL without a budget, and until there is a buffer. */
extern __attribute__((visibility("hidden"))) _Atomic(const cm_spiller *) cm_spiller_in_force;

static inline const cm_spiller *cm_spilling(void)
{
    return atomic_load_explicit(&cm_spiller_in_force, memory_order_relaxed);
}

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
