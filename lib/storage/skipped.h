/* The tallies of skipped indices, which kernels keep in pinned memory. */
#ifndef CM_STORAGE_SKIPPED_H
#define CM_STORAGE_SKIPPED_H

#include "storage/storage.h"

/* Points `list` to the tallies of the storage's handle and of the process. */
cm_status cm_skipped_attach(cm_storage *storage, cm_index_list *list, const cm_queue *queue);

/* A kernel that finds its index buffer bad leaves a cm_list_error in pinned memory, with the
 * storage that it was to write. The first of these gets that memory, and the last reports an error
 * once. */
cm_status cm_list_error_attach(cm_storage *written, cm_index_list *list, const cm_queue *queue);
bool cm_has_list_error(const cm_storage *storage);
cm_status cm_list_error_take(cm_storage *storage);

uint64_t cm_skipped_of(const cm_storage *storage);
uint64_t cm_skipped_total(void);

/* Once all work has finished. */
void cm_skipped_stop(void);

#endif
