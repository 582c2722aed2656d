/* Making and freeing storages, and the lists of those that live. */
#include "storage/storage.h"

#include "base/heap.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cm_link living, deferred;
atomic_bool cm_has_deferred_ends;

void cm_print_unusable(const cm_buffer *buffer, const char *function)
{
    cm_publish_error(function, cm_name_of(buffer), NULL);
    fprintf(stderr, "cmbuffer: %s\n", cm_last_error());
}

cm_side cm_wrapped_side(const cm_storage *storage)
{
    for (cm_side side = CM_HOST; storage->exposed && side <= CM_DEVICE; side++) {
        const cm_block *block = cm_own_block(storage, side);
        if (block && block->kind == CM_BLOCK_WRAPPED)
            return side;
    }
    return CM_NO_SIDE;
}

bool cm_has_unseen_work(const cm_storage *storage, cm_side side)
{
    return cm_is_exposed(storage, side) && cm_side_block(storage, side)->kind != CM_BLOCK_WRAPPED;
}

/* Not calloc(), which bypasses the thread's own cache of small pieces. */
cm_buffer *cm_storage_create(const char *name, size_t size, int device, unsigned flags, bool listed)
{
    size_t name_size = strlen(name) + 1;
    cm_buffer *buffer = cm_reallocate(NULL, sizeof *buffer + name_size);
    cm_storage *storage = buffer ? cm_reallocate(NULL, sizeof *storage) : NULL;
    if (!storage) {
        free(buffer);
        return NULL;
    }
    *buffer = (cm_buffer){.root = buffer,
                          .references = 1,
                          .storage = storage,
                          .size = size,
                          .device = device,
                          .traffic.row = listed ? cm_report_row_for(name) : NULL};
    memcpy(buffer->name, name, name_size);
    *storage = (cm_storage){.device = device,
                            .flags = (uint8_t)flags,
                            .ranges = cm_ranges_make(size),
                            .owner = buffer,
                            .capacity = size};
    cm_list_append(&living, &storage->link);
    return buffer;
}

void cm_storage_attach(cm_storage *storage, cm_buffer *buffer)
{
    storage->owner = buffer;
    buffer->storage = storage;
    atomic_store_explicit(&buffer->size, storage->ranges.size, memory_order_relaxed);
    atomic_store_explicit(&buffer->device, storage->device, memory_order_relaxed);
    cm_traffic_sized(&buffer->traffic, storage->ranges.size);
}

void cm_storage_set_size(cm_storage *storage, size_t size)
{
    storage->has_shrunk |= storage->exposed && size < storage->ranges.size;
    cm_ranges_resize(&storage->ranges, size);
    cm_storage_attach(storage, storage->owner);
}

bool cm_storage_take_end(cm_storage *storage)
{
    if (!storage->is_dropped || storage->is_ending || storage->access_count > 0 ||
        cm_list_first(&storage->uses))
        return false;
    storage->is_ending = true;
    return true;
}

void cm_storage_defer_end(cm_storage *storage)
{
    if (cm_storage_take_end(storage)) {
        cm_list_remove(&storage->link);
        cm_list_append(&deferred, &storage->link);
        cm_has_deferred_ends = true;
    }
}

cm_storage *cm_storage_take_deferred(void)
{
    cm_link *link = cm_list_first(&deferred);
    cm_has_deferred_ends = link;
    if (!link)
        return NULL;
    cm_list_remove(link);
    cm_list_append(&living, link);
    return CM_OWNER(link, cm_storage, link);
}

void cm_storage_destroy(cm_storage *storage)
{
    cm_list_remove(&storage->link);
    cm_ranges_free(&storage->ranges);
    free(storage);
}

cm_storage *cm_storage_next(const cm_storage *storage)
{
    cm_link *link = cm_list_next(&living, storage ? &storage->link : &living);
    return link ? CM_OWNER(link, cm_storage, link) : NULL;
}
