#include "buffer/storage.h"

size_t cm_lock_storages(cm_storage **storages, size_t count)
{
    size_t sorted = 0;
    for (size_t i = 0; i < count; i++) {
        cm_storage *next = storages[i];
        size_t place = sorted;
        while (place > 0 && (uintptr_t)storages[place - 1] > (uintptr_t)next)
            place--;
        if (!next || (place > 0 && storages[place - 1] == next))
            continue;
        for (size_t j = sorted++; j > place; j--)
            storages[j] = storages[j - 1];
        storages[place] = next;
    }
    for (size_t i = 0; i < sorted; i++)
        cm_mutex_lock(&storages[i]->lock);
    return sorted;
}

size_t cm_lock_buffers(cm_buffer *const *buffers, size_t count, cm_storage **storages)
{
    for (cm_storage *seen[count + 1];;) {
        for (size_t i = 0; i < count; i++)
            storages[i] = seen[i] = buffers[i] ? buffers[i]->root->storage : NULL;
        size_t locked = cm_lock_storages(storages, count), unswapped = 0;
        while (unswapped < count &&
               (!buffers[unswapped] || buffers[unswapped]->root->storage == seen[unswapped]))
            unswapped++;
        if (unswapped == count)
            return locked;
        cm_unlock_all(storages, locked);
    }
}

void cm_unlock_all(cm_storage *const *storages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cm_unlock(storages[i]);
}
