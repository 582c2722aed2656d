/* The beginning and end of storages and handles, and the pool that holds them between. */
#include "buffer/storage.h"

#include "base/fault.h"
#include "base/totals.h"
#include "buffer/check.h"
#include "buffer/skipped.h"
#include "memory/cache.h"
#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

/* Checking mode keeps this many freed handles, to recognise their use. */
enum {
    QUARANTINE = 16384
};

static cm_mutex lock;
static cm_link used, unused;
static size_t used_count;
static cm_buffer *quarantine[QUARANTINE];
static size_t quarantined;

static cm_storage *take_storage(void)
{
    cm_mutex_lock(&lock);
    cm_storage *storage;
    if (cm_list_first(&unused)) {
        storage = CM_OWNER(unused.next, cm_storage, in_pool);
        cm_list_remove(&storage->in_pool);
    } else {
        storage = cm_allocate_zeroed(sizeof *storage);
    }
    if (storage) {
        cm_list_append(&used, &storage->in_pool);
        used_count++;
    }
    cm_mutex_unlock(&lock);
    return storage;
}

static void return_storage(cm_storage *storage)
{
    cm_mutex_lock(&lock);
    cm_list_remove(&storage->in_pool);
    cm_list_prepend(&unused, &storage->in_pool);
    used_count--;
    cm_mutex_unlock(&lock);
}

cm_status cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                            cm_buffer **out)
{
    size_t name_size = strlen(name) + 1;
    cm_buffer *buffer = cm_allocate_zeroed(sizeof *buffer + name_size);
    cm_storage *storage = buffer ? take_storage() : NULL;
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
    storage->device = device;
    storage->flags = (uint8_t)flags;
    cm_mutex_unlock(&storage->lock);
    cm_total_add(CM_COUNT_LIVE_BUFFERS, 1);
    *out = buffer;
    return CM_OK;
}

void cm_handle_free(cm_buffer *buffer)
{
    if (cm_checking()) {
        cm_mutex_lock(&lock);
        cm_buffer **slot = &quarantine[quarantined++ % QUARANTINE];
        cm_buffer *oldest = *slot;
        *slot = buffer;
        cm_mutex_unlock(&lock);
        buffer = oldest;
    }
    free(buffer);
}

void cm_storage_abandon(cm_storage *storage)
{
    if (storage->open_count > 0) {
        cm_unlock(storage);
        return;
    }
    cm_await_exposed(storage);
    cm_buffer *owner = storage->owner;
    cm_block *blocks[] = {storage->blocks[0], storage->blocks[1], owner->skipped};
    cm_free_fn *on_free = storage->on_free;
    void *user = storage->user, *wrapped = NULL;
    cm_ranges_free(&storage->ranges);
    free(storage->opens);
    memset(&storage->owner, 0, sizeof *storage - offsetof(cm_storage, owner));
    cm_mutex_unlock(&storage->lock);

    for (size_t i = 0; i < sizeof blocks / sizeof(cm_block *); i++) {
        if (blocks[i] && blocks[i]->kind == CM_BLOCK_WRAPPED)
            wrapped = blocks[i]->place.address;
        cm_cache_give(blocks[i]);
    }
    cm_handle_free(owner);
    return_storage(storage);
    if (on_free)
        on_free(wrapped, user);
}

void cm_storages_visit(void (*visit)(cm_storage *storage))
{
    cm_mutex_lock(&lock);
    for (cm_link *link = cm_list_first(&used); link; link = cm_list_next(&used, link)) {
        cm_storage *storage = CM_OWNER(link, cm_storage, in_pool);
        if (!cm_mutex_try(&storage->lock))
            continue;
        if (storage->owner)
            visit(storage);
        cm_mutex_unlock(&storage->lock);
    }
    cm_mutex_unlock(&lock);
}

static cm_status empty_pool(void)
{
    cm_mutex_lock(&lock);
    size_t alive = used_count;
    for (cm_link *link = alive ? NULL : cm_list_first(&unused), *next; link; link = next) {
        next = cm_list_next(&unused, link);
        free(CM_OWNER(link, cm_storage, in_pool));
    }
    if (!alive) {
        unused = (cm_link){0};
        for (size_t i = 0; i < cm_min(quarantined, QUARANTINE); i++) {
            free(quarantine[i]);
            quarantine[i] = NULL;
        }
        quarantined = 0;
    }
    cm_mutex_unlock(&lock);
    if (alive)
        return cm_fail(CM_ERROR_BUSY, "%zu buffers still have a reference or an open access",
                       alive);
    cm_skipped_stop();
    return CM_OK;
}

cm_status cm_shutdown(void)
{
    return cm_blame(cm_runtime_stop(empty_pool), __func__, NULL);
}
