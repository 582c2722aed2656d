#include "storage/life.h"

#include "base/totals.h"
#include "memory/budget.h"
#include "memory/cache.h"
#include "memory/scratch.h"
#include "storage/handles.h"
#include "storage/locks.h"
#include "storage/pool.h"
#include "storage/sharing.h"
#include "storage/sides.h"

#include <stdlib.h>
#include <string.h>

static _Atomic(cm_storage *) postponed;

static cm_status create(const char *name, size_t size, int device, unsigned flags, cm_buffer **out)
{
    cm_storages_tidy();
    cm_buffer *buffer = cm_handle_create_root(name);
    cm_storage *storage = buffer ? cm_pool_take(buffer, size, device, flags) : NULL;
    if (!storage) {
        free(buffer);
        return CM_ERROR_HOST_MEMORY;
    }
    atomic_init(&buffer->storage, storage);
    *out = buffer;
    return CM_OK;
}

cm_status cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                            cm_buffer **out)
{
    CM_TRY(create(name, size, device, flags, out));
    (*out)->traffic.row = cm_report_row_for(name);
    cm_total_add(CM_COUNT_LIVE_BUFFERS, 1);
    return CM_OK;
}

cm_status cm_storage_create_hidden(const char *name, size_t size, int device, cm_buffer **out)
{
    static cm_report_row unlisted;
    CM_TRY(create(name, size, device, CM_BUFFER_RESIDENT, out));
    (*out)->traffic.row = &unlisted;
    return CM_OK;
}

static void end(cm_storage *storage)
{
    cm_buffer *owner = storage->owner;
    cm_block *blocks[] = {storage->host_block, storage->device_block};
    for (cm_side side = CM_HOST; side <= CM_DEVICE && storage->exposed; side++)
        if (cm_has_unseen_work(storage, side))
            cm_side_block(storage, side)->has_unseen_work = true;
    cm_scratch_give(storage->list_error);

    cm_mutex_lock(&storage->lock);
    cm_sharing_forget(storage);
    cm_ranges_free(&storage->ranges);
    memset(&storage->host_block, 0, sizeof *storage - offsetof(cm_storage, host_block));
    cm_unlock(storage);
    if (cm_checking())
        cm_cache_give_quarantined(storage);
    cm_scratch_give(owner->skipped);
    cm_handle_free(owner);

    /* Wrapped memory goes last: its on_free may count on the buffer being gone. */
    int last = blocks[1] && blocks[1]->kind == CM_BLOCK_WRAPPED;
    cm_cache_give(blocks[!last]);
    cm_pool_give(storage);
    cm_cache_give(blocks[last]);
}

static void leave_forecast(cm_storage *storage)
{
    if (storage->forecast)
        cm_spilling()->forget(storage);
}

void cm_storage_end(cm_storage *storage)
{
    leave_forecast(storage);
    end(storage);
    cm_storages_tidy();
}

void cm_storage_postpone_end(cm_storage *storage)
{
    leave_forecast(storage);
    storage->next_unused = postponed;
    while (!atomic_compare_exchange_weak(&postponed, &storage->next_unused, storage))
        continue;
}

void cm_storages_tidy(void)
{
    for (cm_storage *next = postponed ? atomic_exchange(&postponed, NULL) : NULL, *storage;
         (storage = next);) {
        next = storage->next_unused;
        end(storage);
    }
    cm_cache_tidy();
}
