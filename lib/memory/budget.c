/* Counting device memory against the setting device_budget. Each allocation is charged what the
 * device loses by it, before it is made, and is refused if that is too much. Making room is left
 * to the callers: the cache frees what it holds, and core/spill.c moves buffers to the host. */
#include "memory/budget.h"

#define CUDA_ALIGNMENT ((size_t)512)

static atomic_size_t held[CM_MAX_DEVICES];
static bool has_custom_allocator;

size_t cm_budget(int device)
{
    return cm_has_budget()
               ? cm_setting_size(CM_SETTING_DEVICE_BUDGET, cm_backend->device_memory(device))
               : SIZE_MAX;
}

size_t cm_budget_room(int device)
{
    return cm_budget(device) - held[device];
}

/* Allocations of up to half a granule share one, but none lies across two. */
size_t cm_budget_footprint(size_t size)
{
    size = cm_round_up(cm_max(size, 1), CM_ALIGNMENT);
    if (has_custom_allocator)
        return size;
    if (size > CM_GRANULE / 2)
        return cm_round_up(size, CM_GRANULE);
    size_t sharers = CM_GRANULE / cm_round_up(size, CUDA_ALIGNMENT);
    return CM_GRANULE / sharers / CUDA_ALIGNMENT * CUDA_ALIGNMENT;
}

void cm_budget_set_custom_allocator(bool has_one)
{
    has_custom_allocator = has_one;
}

static cm_status allow(int device, size_t size, size_t footprint)
{
    if (footprint > cm_budget(device))
        return cm_fail(CM_ERROR_DEVICE_MEMORY,
                       "%zu bytes take %zu on the device, and exceed the device_budget of %zu",
                       size, footprint, cm_budget(device));
    return CM_OK;
}

cm_status cm_budget_allow(int device, size_t size)
{
    return allow(device, size, cm_budget_footprint(size));
}

cm_status cm_budget_allow_mapped(int device, size_t size)
{
    return allow(device, size, size);
}

static cm_status charge(int device, size_t size, size_t footprint)
{
    if (!cm_has_budget())
        return CM_OK;
    CM_TRY(allow(device, size, footprint));
    size_t budget = cm_budget(device), before = held[device];
    do
        if (before > budget - footprint)
            return cm_fail(CM_ERROR_DEVICE_MEMORY,
                           "device %d has no room for %zu bytes, which take %zu there: of its "
                           "device_budget of %zu, %zu cannot be spilled",
                           device, size, footprint, budget, before);
    while (!atomic_compare_exchange_weak(&held[device], &before, before + footprint));
    return CM_OK;
}

cm_status cm_budget_allocate(int device, size_t size, cm_place *out)
{
    CM_TRY(charge(device, size, cm_budget_footprint(size)));
    cm_status status = cm_backend->allocate(device, size, out);
    if (status != CM_OK)
        cm_budget_refund(device, cm_budget_footprint(size));
    return status;
}

void cm_budget_free(int device, void *memory, size_t size)
{
    cm_backend->free(device, memory);
    cm_budget_refund(device, cm_budget_footprint(size));
}

cm_status cm_budget_charge(int device, size_t size)
{
    return charge(device, size, size);
}

void cm_budget_refund(int device, size_t size)
{
    if (cm_has_budget())
        held[device] -= size;
}
