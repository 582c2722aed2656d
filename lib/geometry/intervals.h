/* Sets of spans that may overlap, with logarithmic changes and searches. NULL is the empty set. */
#ifndef CM_GEOMETRY_INTERVALS_H
#define CM_GEOMETRY_INTERVALS_H

#include "geometry/span.h"

typedef struct cm_interval {
    cm_span span;
    size_t reach; /* the furthest end in this subtree */
    struct cm_interval *children[2];
} cm_interval;

void cm_intervals_insert(cm_interval **set, cm_interval *member);
void cm_intervals_remove(cm_interval **set, cm_interval *member);

/* Of the members that overlap or touch `span`, the lowest that `accept` takes; or NULL. */
typedef bool cm_interval_test(cm_interval *member, const void *context);
cm_interval *cm_intervals_find(cm_interval *set, cm_span span, cm_interval_test *accept,
                               const void *context);

#endif
