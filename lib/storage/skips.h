/* What kernels report about index buffers, in words of pinned memory: how many indices they have
 * skipped, for each handle and for the process, and whether a list was bad, for the storage that
 * they were to write. */
#ifndef CM_STORAGE_SKIPS_H
#define CM_STORAGE_SKIPS_H

#include "storage/storage.h"

/* Gets the words, for a storage whose records are picked and for one that is written. */
cm_status cm_skips_ensure_count(cm_storage *picked, const cm_queue *queue);
cm_status cm_skips_ensure_error(cm_storage *written, const cm_queue *queue);

/* Points the list to them. */
void cm_skips_attach(cm_index_list *list, const cm_storage *picked, const cm_storage *written);

/* Once all work has finished. */
void cm_skips_stop(void);

/* ---- With the lock held ---- */

/* For a root handle, or for the process with NULL. */
uint64_t cm_skips_count(const cm_buffer *buffer);

bool cm_has_list_error(const cm_storage *storage);

/* Reports such an error, once. */
cm_status cm_take_list_error(cm_storage *storage);

#endif
