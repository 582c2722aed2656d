/* The library's own small allocations, which are subject to fault injection. */
#ifndef CM_BASE_HEAP_H
#define CM_BASE_HEAP_H

#include <cmbuffer/status.h>
#include <stddef.h>

/* realloc() and calloc(), noting the cause of a failure. */
void *cm_reallocate(void *memory, size_t size);
void *cm_allocate_zeroed(size_t size);

/* Zeroed memory that shares no cache line with anything else. */
void *cm_allocate_lines(size_t size);

#endif
