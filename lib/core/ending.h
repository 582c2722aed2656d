/* What happens when a storage's last reference has gone: wrapped memory is brought up to date, and
 * once no access is open, its blocks go back. */
#ifndef CM_CORE_ENDING_H
#define CM_CORE_ENDING_H

#include "storage/storage.h"

/* With the lock held, after a decref or a device release: whether the caller must call
 * cm_end_storage(). Only one caller is told so, and the storage lives until then. */
bool cm_ending_is_due(cm_storage *storage);

void cm_end_storage(cm_storage *storage);

void cm_free_handle(cm_buffer *buffer);

/* Does the frees that were put off. It may call an on_free, so no operation may be under way on
 * this thread. */
void cm_tidy(void);

#endif
