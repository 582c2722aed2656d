/* Fault injection, and the small allocations that are subject to it. */
#ifndef CM_BASE_FAULT_H
#define CM_BASE_FAULT_H

#include <stdbool.h>
#include <stddef.h>

/* Counts one fallible step, and tells whether cm_sim_fail() wants it to fail. */
bool cm_fault(void);

/* realloc() and calloc(), noting the cause of a failure. */
void *cm_reallocate(void *memory, size_t size);
void *cm_allocate_zeroed(size_t size);

/* Zeroed memory that shares no cache line with anything else. */
void *cm_allocate_lines(size_t size);

#endif
