/* Half-open byte ranges. */
#ifndef CM_GEOMETRY_SPAN_H
#define CM_GEOMETRY_SPAN_H

#include "base/sizes.h"

#include <stdbool.h>

typedef struct cm_span {
    size_t start, end;
} cm_span;

static inline size_t cm_span_size(cm_span span)
{
    return span.end - span.start;
}

static inline bool cm_span_overlaps(cm_span a, cm_span b)
{
    return cm_max(a.start, b.start) < cm_min(a.end, b.end);
}

/* Empty if they do not overlap. */
static inline cm_span cm_span_common(cm_span a, cm_span b)
{
    cm_span common = {cm_max(a.start, b.start), cm_min(a.end, b.end)};
    common.end = cm_max(common.start, common.end);
    return common;
}

/* Its first bytes, up to `most`. */
static inline cm_span cm_span_head(cm_span span, size_t most)
{
    span.end = span.start + cm_min(cm_span_size(span), most);
    return span;
}

/* Empty if they do not overlap. */
static inline cm_span cm_span_intersection(cm_span a, cm_span b)
{
    size_t end = cm_min(a.end, b.end);
    cm_span shared = {cm_min(cm_max(a.start, b.start), end), end};
    return shared;
}

static inline cm_span cm_span_hull(cm_span a, cm_span b)
{
    cm_span hull = {cm_min(a.start, b.start), cm_max(a.end, b.end)};
    return hull;
}

#endif
