/* The library's own small allocations, which are subject to fault injection. */
#ifndef CM_BASE_HEAP_H
#define CM_BASE_HEAP_H

#include <cmbuffer/status.h>
#include <stddef.h>

/* realloc() and calloc(), noting the cause of a failure. */
void *cm_reallocate(void *memory, size_t size);
void *cm_allocate_zeroed(size_t size);

/* Lets the array `items`, which has `room` for that many, hold `count`. It at least doubles. */
#define CM_MAKE_ROOM(items, room, count)                                                           \
    ((count) <= (room) ? CM_OK : cm_grow_array(&(items), &(room), count, sizeof *(items)))
cm_status cm_grow_array(void *pointer_to_items, size_t *room, size_t count, size_t item_size);

/* Zeroed memory that shares no cache line with anything else. */
void *cm_allocate_lines(size_t size);

#endif
