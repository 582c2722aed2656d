/* Sets of spans, with logarithmic changes and searches. There are two kinds: *intervals* may
 * overlap, and *addresses* may not. Members lie in their owners' structs, and NULL is the empty
 * set. */
#ifndef CM_GEOMETRY_INTERVALS_H
#define CM_GEOMETRY_INTERVALS_H

#include "geometry/grid.h"

#include <search.h>
#include <stdint.h>

/* ---- Intervals ---- */

typedef struct cm_interval {
    cm_span span;
    size_t reach; /* the furthest end in this subtree */
    struct cm_interval *children[2];
} cm_interval;

void cm_intervals_insert_among(cm_interval **set, cm_interval *member);
void cm_intervals_remove_among(cm_interval **set, cm_interval *member);

/* Most sets have one member at most, and each launch changes some. */
static inline void cm_intervals_insert(cm_interval **set, cm_interval *member)
{
    member->children[0] = member->children[1] = NULL;
    member->reach = member->span.end;
    if (*set)
        cm_intervals_insert_among(set, member);
    else
        *set = member;
}

static inline void cm_intervals_remove(cm_interval **set, cm_interval *member)
{
    if (*set == member && !member->children[0])
        *set = member->children[1];
    else
        cm_intervals_remove_among(set, member);
}

/* Of the members that overlap or touch `span`, the lowest that `accept` takes; or NULL. */
typedef bool cm_interval_test(cm_interval *member, const void *context);
cm_interval *cm_intervals_find(cm_interval *set, cm_span span, cm_interval_test *accept,
                               const void *context);

/* ---- Addresses, ordered for tsearch() ---- */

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
