/* The tallies of skipped indices, which kernels keep in pinned memory. */
#ifndef CM_STORAGE_SKIPPED_H
#define CM_STORAGE_SKIPPED_H

#include "storage/storage.h"

/* Points `list` to the tallies of the storage's handle and of the process. */
cm_status cm_skipped_attach(cm_storage *storage, cm_index_list *list, const cm_queue *queue);

uint64_t cm_skipped_of(const cm_storage *storage);
uint64_t cm_skipped_total(void);

/* Once all work has finished. */
void cm_skipped_stop(void);

#endif
