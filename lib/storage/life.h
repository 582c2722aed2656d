/* The beginning and end of storages and handles. */
#ifndef CM_STORAGE_LIFE_H
#define CM_STORAGE_LIFE_H

#include "storage/storage.h"

/* Makes a root handle with one reference, and its storage, which has no side yet. */
cm_status cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                            cm_buffer **out);

/* Unlocks an orphaned storage, and ends it and its root handle unless an access is open. */
void cm_storage_abandon(cm_storage *storage);

#endif
