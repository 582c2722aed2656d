#include "storage/life.h"

#include "base/totals.h"
#include "memory/cache.h"
#include "memory/scratch.h"
#include "storage/handles.h"
#include "storage/locks.h"
#include "storage/pool.h"
#include "storage/sides.h"

#include <stdlib.h>
#include <string.h>

cm_status cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                            cm_buffer **out)
{
    cm_buffer *buffer = cm_handle_create_root(name);
    cm_storage *storage = buffer ? cm_pool_take(buffer, size, device, flags) : NULL;
    if (!storage) {
        free(buffer);
        return CM_ERROR_HOST_MEMORY;
    }
    atomic_init(&buffer->storage, storage);
    buffer->traffic.row = cm_report_row_for(name);
    cm_total_add(CM_COUNT_LIVE_BUFFERS, 1);
    *out = buffer;
    return CM_OK;
}

void cm_storage_end(cm_storage *storage)
{
    cm_await_exposed(storage);
    cm_buffer *owner = storage->owner;
    cm_block *blocks[] = {storage->host_block, storage->device_block};
    cm_free_fn *on_free = storage->on_free;
    void *user = storage->user, *wrapped = NULL;
    cm_mutex_lock(&storage->lock);
    cm_ranges_free(&storage->ranges);
    memset(&storage->host_block, 0, sizeof *storage - offsetof(cm_storage, host_block));
    cm_unlock(storage);

    for (size_t i = 0; i < sizeof blocks / sizeof(cm_block *); i++) {
        if (blocks[i] && blocks[i]->kind == CM_BLOCK_WRAPPED)
            wrapped = blocks[i]->place.address;
        cm_cache_give(blocks[i]);
    }
    if (cm_checking())
        cm_cache_give_quarantined(storage);
    cm_scratch_give(owner->skipped);
    cm_handle_free(owner);
    cm_pool_give(storage);
    if (on_free)
        on_free(wrapped, user);
}
