#include "coherence/waiter.h"

cm_status cm_waiter_await(cm_waiter *waiter, cm_storage *storage, cm_uses *uses,
                          const cm_grid *bytes, bool writes)
{
    if (uses->count == 0 || cm_uses_prune(uses))
        return CM_OK;
    cm_report_row *row = storage->owner->traffic.row;
    if (waiter && waiter->may_restart) {
        cm_uses_collect(uses, bytes, writes, &waiter->awaited);
        waiter->row = row;
        return waiter->awaited.count > 0 ? CM_AGAIN : CM_OK;
    }
    uint64_t start = cm_nanoseconds();
    cm_status status = cm_uses_order(uses, bytes, writes, NULL);
    cm_traffic_waited(row, start);
    return status;
}

cm_status cm_waiter_await_at_end(cm_waiter *waiter, cm_storage *storage, cm_side side,
                                 const cm_grid *bytes, bool writes)
{
    cm_block *block = cm_used_block(storage, side);
    waiter->row = storage->owner->traffic.row;
    return !block || cm_uses_collect(&block->uses, bytes, writes, &waiter->awaited) ? CM_OK
                                                                                    : CM_AGAIN;
}

cm_status cm_waiter_finish(cm_waiter *waiter)
{
    if (waiter->awaited.count == 0)
        return CM_OK;
    uint64_t start = cm_nanoseconds();
    cm_status status = cm_awaited_finish(&waiter->awaited);
    if (waiter->row)
        cm_traffic_waited(waiter->row, start);
    return status;
}
