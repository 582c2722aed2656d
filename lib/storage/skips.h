/* What kernels report about index buffers, in words of pinned memory: how many indices they have
 * skipped, for each handle and for the process, and whether a list was bad, for the storage that
 * they were to write. If that storage ends first, its bytes may have been passed on. Unless the
 * program has heard of a bad list since, the error is then reported for whichever buffer is waited
 * for next. */
#ifndef CM_STORAGE_SKIPS_H
#define CM_STORAGE_SKIPS_H

#include "storage/storage.h"

/* Gets the words, for a storage whose records are picked and for one that is written. */
cm_status cm_skips_ensure_count(cm_storage *picked, const cm_queue *queue);
cm_status cm_skips_ensure_error(cm_storage *written, const cm_queue *queue);

/* Points the list to them. */
void cm_skips_attach(cm_index_list *list, const cm_storage *picked, const cm_storage *written);

/* For a storage that ends. */
void cm_skips_end(cm_storage *storage);

/* Once all work has finished. */
void cm_skips_stop(void);

/* ---- With the lock held ---- */

/* Whether cm_skips_ensure_count() and cm_skips_ensure_error() would have nothing to do. */
bool cm_skips_have_count(const cm_storage *picked);
bool cm_skips_have_error(const cm_storage *written);

/* For a root handle, or for the process with NULL. */
uint64_t cm_skips_count(const cm_buffer *buffer);

bool cm_has_list_error(const cm_storage *storage);

/* Whether the next call could report one, once the work so far has finished. */
bool cm_may_have_list_error(const cm_storage *storage);

/* Reports such an error, once. */
cm_status cm_take_list_error(cm_storage *storage);

#endif
