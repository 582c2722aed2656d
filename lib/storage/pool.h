/* All storages, in use or not. */
#ifndef CM_STORAGE_POOL_H
#define CM_STORAGE_POOL_H

#include "storage/storage.h"

/* A storage of unwritten bytes, with no side; or NULL. */
cm_storage *cm_pool_take(cm_buffer *owner, size_t size, int device, unsigned flags);
void cm_pool_give(cm_storage *storage);

/* Calls `visit` on each storage in use that no other thread has locked. */
void cm_pool_visit(void (*visit)(cm_storage *storage));

/* Frees all, unless one is in use. */
cm_status cm_pool_empty(void);

#endif
