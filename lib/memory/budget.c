#include "memory/budget.h"

_Atomic(const cm_spiller *) cm_spiller_in_force;

static atomic_size_t held[CM_MAX_DEVICES];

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

cm_status cm_budget_allow(int device, size_t size)
{
    if (cm_round_up(size, CM_ALIGNMENT) > cm_budget(device))
        return cm_fail(CM_ERROR_DEVICE_MEMORY, "%zu bytes exceed the device_budget of %zu", size,
                       cm_budget(device));
    return CM_OK;
}

cm_status cm_budget_charge(int device, size_t size)
{
    if (!cm_has_budget())
        return CM_OK;
    CM_TRY(cm_budget_allow(device, size));
    size_t budget = cm_budget(device), before = held[device];
    do
        if (before > budget - size)
            return cm_fail(CM_ERROR_DEVICE_MEMORY,
                           "device %d has no room for %zu bytes: of its device_budget of %zu, %zu "
                           "cannot be spilled",
                           device, size, budget, before);
    while (!atomic_compare_exchange_weak(&held[device], &before, before + size));
    return CM_OK;
}

void cm_budget_refund(int device, size_t size)
{
    if (cm_has_budget())
        held[device] -= size;
}
