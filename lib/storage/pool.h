/* All storages, in use or not. */
#ifndef CM_STORAGE_POOL_H
#define CM_STORAGE_POOL_H

#include "storage/storage.h"

cm_storage *cm_pool_take(void);
void cm_pool_give(cm_storage *storage);
void cm_handle_free(cm_buffer *buffer);

/* Calls `visit` on each storage in use that no other thread has locked. */
void cm_pool_visit(void (*visit)(cm_storage *storage));

/* Frees all, unless one is in use. */
cm_status cm_pool_empty(void);

#endif
