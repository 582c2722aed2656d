/* Half-open byte ranges, and arithmetic on sizes. */
#ifndef CM_BASE_SPAN_H
#define CM_BASE_SPAN_H

#include <stdbool.h>
#include <stddef.h>

#define CM_KIB ((size_t)1 << 10)
#define CM_MIB ((size_t)1 << 20)
#define CM_ALIGNMENT ((size_t)256)
#define CM_CACHE_LINE ((size_t)64)

typedef struct cm_span {
    size_t start, end;
} cm_span;

static inline size_t cm_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t cm_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t cm_divide_up(size_t size, size_t step)
{
    return (size + step - 1) / step;
}

static inline size_t cm_round_up(size_t size, size_t step)
{
    return cm_divide_up(size, step) * step;
}

static inline size_t cm_span_size(cm_span span)
{
    return span.end - span.start;
}

static inline bool cm_span_overlaps(cm_span a, cm_span b)
{
    return cm_max(a.start, b.start) < cm_min(a.end, b.end);
}

static inline cm_span cm_span_hull(cm_span a, cm_span b)
{
    cm_span hull = {cm_min(a.start, b.start), cm_max(a.end, b.end)};
    return hull;
}

#endif
