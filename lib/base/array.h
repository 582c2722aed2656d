/* Arrays that grow. Zeroed means empty. */
#ifndef CM_BASE_ARRAY_H
#define CM_BASE_ARRAY_H

#include "base/heap.h"

#include <stdbool.h>

#define CM_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Whether there is room for `more` items, after making it if need be. */
#define CM_RESERVE(array, more)                                                                    \
    cm_array_reserve(&(array).items, &(array).capacity, (array).count + (more),                    \
                     sizeof(__typeof__(*(array).items)))

#define CM_EACH(item, array)                                                                       \
    for (__typeof__ (&*(array).items)(item) = (array).items;                                       \
         (item) && (item) < (array).items + (array).count; (item)++)

bool cm_array_grow(void *items, size_t *capacity, size_t count, size_t item_size);

/* Whether there is room for `count` in all, likewise. `items` is the address of the array's
 * pointer. */
static inline bool cm_array_reserve(void *items, size_t *capacity, size_t count, size_t item_size)
{
    return count <= *capacity || cm_array_grow(items, capacity, count, item_size);
}

#endif
