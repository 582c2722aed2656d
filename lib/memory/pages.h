/* Pinned host memory. Huge pages that several threads touch first pin several times faster than
 * cudaHostAlloc does, and small sizes share a registration. */
#ifndef CM_MEMORY_PAGES_H
#define CM_MEMORY_PAGES_H

#include "backend/backend.h"

#include <cmbuffer/counters.h>

/* CM_ERROR_HOST_MEMORY without the pages, and CM_ERROR_UNSUPPORTED if they cannot be pinned. */
cm_status cm_pages_allocate(int device, size_t size, cm_place *out);
void cm_pages_free(int device, void *memory, size_t size);

#define CM_LARGEST_SLOT CM_MIB
typedef struct cm_slab cm_slab;

/* The same for a size class up to CM_LARGEST_SLOT. */
cm_status cm_slab_allocate(int device, size_t size, bool is_staging, cm_place *out, cm_slab **slab);
void cm_slab_free(cm_slab *slab, const void *memory);

/* The free slots of a slab count as shadows while a buffer has one of the others, or as staging
 * memory. The second gives their share of a counter. */
void cm_slab_count_user(cm_slab *slab, int change);
size_t cm_slabs_unused(cm_counter counter);

#endif
