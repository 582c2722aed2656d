/* The beginning and end of storages. */
#ifndef CM_STORAGE_LIFE_H
#define CM_STORAGE_LIFE_H

#include "storage/storage.h"

/* Makes a root handle with one reference, and its storage, which has no side yet. */
cm_status cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                            cm_buffer **out);

/* The same for a buffer of the library's own, which neither the counters nor the report show. It
 * ends by cm_storage_end(). */
cm_status cm_storage_create_hidden(const char *name, size_t size, int device, cm_buffer **out);

/* Whether the caller, who has the lock, must call cm_storage_end() once it has none. Only one
 * caller is told so. */
static inline bool cm_storage_is_over(cm_storage *storage)
{
    bool is_over = storage->orphaned && storage->open_count == 0 && !storage->is_in_transit;
    if (is_over)
        storage->orphaned = false;
    return is_over;
}

/* Ends the storage and its root handle. */
void cm_storage_end(cm_storage *storage);

/* The same for a host release, which may be in a stream's host function, and so must leave it to
 * cm_storages_tidy(). */

void cm_storage_postpone_end(cm_storage *storage);

/* Does what was left for a thread that holds no lock and may call the back end. */
void cm_storages_tidy(void);

#endif
