/* Sets of disjoint address ranges, ordered for tsearch(). */
#ifndef CM_GEOMETRY_ADDRESSES_H
#define CM_GEOMETRY_ADDRESSES_H

#include "geometry/span.h"

#include <search.h>
#include <stdint.h>

/* Each member is a struct that starts with its cm_span. Overlapping spans compare equal. */
static inline int cm_addresses_compare(const void *left, const void *right)
{
    const cm_span *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static inline cm_span cm_addresses(const void *memory, size_t size)
{
    return (cm_span){(uintptr_t)memory, (uintptr_t)memory + cm_max(size, 1)};
}

/* A member that overlaps `span`, or NULL. */
static inline void *cm_addresses_find(void *const *set, cm_span span)
{
    void **found = tfind(&span, set, cm_addresses_compare);
    return found ? *found : NULL;
}

/* False if the span overlaps a member, or memory runs out. */
static inline bool cm_addresses_insert(void **set, cm_span *member)
{
    void **found = tsearch(member, set, cm_addresses_compare);
    return found && *found == member;
}

static inline void cm_addresses_remove(void **set, cm_span *member)
{
    tdelete(member, set, cm_addresses_compare);
}

#endif
