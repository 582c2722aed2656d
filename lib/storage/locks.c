#include "storage/locks.h"

static size_t sort_uniquely(cm_storage **storages, size_t count)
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
    return sorted;
}

size_t cm_lock_storages(cm_storage **storages, size_t count)
{
    count = sort_uniquely(storages, count);
    for (size_t i = 0; i < count; i++)
        cm_mutex_lock(&storages[i]->lock);
    return count;
}

static bool were_swapped(cm_buffer *const *buffers, cm_storage *const *seen, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (buffers[i] && buffers[i]->root->storage != seen[i])
            return true;
    return false;
}

/* A storage that was swapped away may be back in the pool, where a thread that holds other locks
 * can ask for it. So it must not be held while waiting for the next. */
size_t cm_lock_buffers(cm_buffer *const *buffers, size_t count, cm_storage **storages)
{
    for (cm_storage *seen[count + 1];;) {
        for (size_t i = 0; i < count; i++)
            storages[i] = seen[i] = buffers[i] ? buffers[i]->root->storage : NULL;
        size_t wanted = sort_uniquely(storages, count), locked = 0;
        for (; locked < wanted; locked++) {
            if (cm_mutex_try(&storages[locked]->lock))
                continue;
            if (were_swapped(buffers, seen, count))
                break;
            cm_mutex_await(&storages[locked]->lock);
        }
        if (locked == wanted && !were_swapped(buffers, seen, count))
            return locked;
        while (locked > 0)
            cm_mutex_unlock(&storages[--locked]->lock);
    }
}

void cm_unlock_all(cm_storage *const *storages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cm_unlock(storages[i]);
}
