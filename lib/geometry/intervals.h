/* Sets of spans that may overlap, with logarithmic changes and searches. NULL is the empty set. */
#ifndef CM_GEOMETRY_INTERVALS_H
#define CM_GEOMETRY_INTERVALS_H

#include "geometry/span.h"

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

#endif
