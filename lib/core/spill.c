/* Taking memory within the budget. */
#include "core/spill.h"

#include "check/check.h"
#include "memory/budget.h"
#include "memory/cache.h"

cm_status cm_take_block(cm_block_kind kind, int device, size_t size, const cm_queue *queue,
                        cm_block **out)
{
    cm_status status = cm_cache_take(kind, device, size, queue, out);
    if (status != CM_OK && cm_checking() && cm_check_trim(false))
        status = cm_cache_take(kind, device, size, queue, out);
    return status;
}

cm_status cm_extend_block(cm_block *block, size_t size)
{
    return cm_cache_extend(block, size);
}

bool cm_spill_has_room(int device, size_t size)
{
    return cm_budget_room(device) >= size;
}

bool cm_spill_all(void)
{
    return false;
}

void cm_spill_look_ahead(int device)
{
    (void)device;
}

cm_status cm_spill_add(cm_storage *storage)
{
    (void)storage;
    return CM_OK;
}

void cm_spill_forget(cm_storage *storage)
{
    (void)storage;
}

void cm_spill_note(const cm_operation *operation, cm_status status)
{
    (void)operation, (void)status;
}
