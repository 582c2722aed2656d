#include "storage/life.h"

#include "base/heap.h"
#include "base/totals.h"
#include "memory/cache.h"
#include "storage/locks.h"
#include "storage/pool.h"
#include "storage/sides.h"

#include <stdlib.h>
#include <string.h>

cm_status cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                            cm_buffer **out)
{
    size_t name_size = strlen(name) + 1;
    cm_buffer *buffer = cm_allocate_zeroed(sizeof *buffer + name_size);
    cm_storage *storage = buffer ? cm_pool_take() : NULL;
    if (!storage) {
        free(buffer);
        return CM_ERROR_HOST_MEMORY;
    }
    atomic_init(&buffer->references, 1);
    atomic_init(&buffer->storage, storage);
    buffer->root = buffer;
    memcpy(buffer->name, name, name_size);
    buffer->traffic.row = cm_report_row_for(name);

    cm_mutex_lock(&storage->lock);
    storage->owner = buffer;
    storage->ranges = cm_ranges_make(size, CM_NOWHERE);
    storage->capacity = size;
    storage->opens = &storage->first_open;
    storage->open_capacity = 1;
    storage->device = device;
    storage->flags = (uint8_t)flags;
    cm_mutex_unlock(&storage->lock);
    cm_total_add(CM_COUNT_LIVE_BUFFERS, 1);
    *out = buffer;
    return CM_OK;
}

void cm_storage_abandon(cm_storage *storage)
{
    if (storage->open_count > 0) {
        cm_unlock(storage);
        return;
    }
    cm_await_exposed(storage);
    cm_buffer *owner = storage->owner;
    cm_block *blocks[] = {storage->host_block, storage->device_block, owner->skipped};
    cm_free_fn *on_free = storage->on_free;
    void *user = storage->user, *wrapped = NULL;
    cm_ranges_free(&storage->ranges);
    if (storage->opens != &storage->first_open)
        free(storage->opens);
    memset(&storage->owner, 0, sizeof *storage - offsetof(cm_storage, owner));
    cm_mutex_unlock(&storage->lock);

    for (size_t i = 0; i < sizeof blocks / sizeof(cm_block *); i++) {
        if (blocks[i] && blocks[i]->kind == CM_BLOCK_WRAPPED)
            wrapped = blocks[i]->place.address;
        cm_cache_give(blocks[i]);
    }
    cm_handle_free(owner);
    cm_pool_give(storage);
    if (on_free)
        on_free(wrapped, user);
}
