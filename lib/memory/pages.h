/* Pinned host memory. Huge pages that several threads touch first pin several times faster than
 * cudaHostAlloc does. */
#ifndef CM_MEMORY_PAGES_H
#define CM_MEMORY_PAGES_H

#include "backend/backend.h"

#include <cmbuffer/counters.h>

/* CM_ERROR_HOST_MEMORY without the pages, and CM_ERROR_UNSUPPORTED if they cannot be pinned. */
cm_status cm_pages_allocate(int device, size_t size, cm_place *out);
void cm_pages_free(int device, void *memory, size_t size);

size_t cm_slabs_unused(cm_counter counter); /* see slab.h */

#endif
