/* A comparison makes a range of memory equal to another, or to a constant, and notes the lowest
 * offset at which it was not. All that checking mode does to memory is one of these. The kernels
 * include this file too. */
#ifndef CM_GEOMETRY_COMPARISON_H
#define CM_GEOMETRY_COMPARISON_H

#include "geometry/shape.h"

#define CM_NO_DIFFERENCE SIZE_MAX

enum {
    CM_MOST_IGNORED = 4,
    CM_MOST_COMPARISONS = 16 /* as many as fit in the arguments of a kernel */
};

typedef struct cm_comparison {
    char *target;       /* both are aligned to a word */
    const char *source; /* or NULL, for bytes of `value` */
    cm_span span;
    unsigned long long *lowest; /* it only ever falls; with NULL, nothing is noted */
    uint8_t value;

    /* Ascending grids, in which differences are not noted. Others may be writing there. */
    uint8_t ignored_count;
    cm_grid ignored[CM_MOST_IGNORED];
} cm_comparison;

/* They run in no particular order. */
typedef struct cm_comparisons {
    size_t count;
    cm_comparison items[CM_MOST_COMPARISONS];
} cm_comparisons;

/* How many bytes from `offset` on lie in one row of an ignored grid. */
CM_ON_BOTH_SIDES size_t cm_ignored_bytes(const cm_comparison *comparison, size_t offset)
{
    for (int i = 0; i < comparison->ignored_count; i++) {
        const cm_grid *grid = &comparison->ignored[i];
        size_t rest = offset - grid->offset;
        if (offset < grid->offset || (grid->slices > 1 && rest / grid->slice_pitch >= grid->slices))
            continue;
        rest = grid->slices > 1 ? rest % grid->slice_pitch : rest;
        if (grid->rows > 1 && rest / grid->row_pitch >= grid->rows)
            continue;
        rest = grid->rows > 1 ? rest % grid->row_pitch : rest;
        if (rest < grid->width)
            return grid->width - rest;
    }
    return 0;
}

/* The ignored bytes are read while they change, which a race detector would object to. */
#ifdef __CUDACC__
#define CM_MAY_RACE
typedef uint64_t cm_any_word;
#else
#define CM_MAY_RACE __attribute__((no_sanitize("thread")))
typedef uint64_t __attribute__((may_alias)) cm_any_word;
#endif

/* Does the part of the comparison that lies in the word at `start`, and gives the lowest offset to
 * note. The source is read only once. Words are little-endian. */
CM_MAY_RACE CM_ON_BOTH_SIDES size_t cm_compare_word(const cm_comparison *comparison, size_t start)
{
    char *target = comparison->target;
    const char *source = comparison->source;
    size_t first = start > comparison->span.start ? start : comparison->span.start;
    size_t end = start + 8 < comparison->span.end ? start + 8 : comparison->span.end;
    uint64_t changes = 0;
    if (end - first == 8) {
        uint64_t word = source ? *(const volatile cm_any_word *)(source + start)
                               : comparison->value * UINT64_C(0x0101010101010101);
        changes = comparison->lowest ? word ^ *(cm_any_word *)(target + start) : 1;
        if (changes)
            *(cm_any_word *)(target + start) = word;
    } else {
        for (size_t offset = first; offset < end; offset++) {
            uint8_t *old = (uint8_t *)target + offset;
            uint8_t byte =
                comparison->value; /* with ?:, nvcc would read this as volatile, and fault */
            if (source)
                byte = *(const volatile uint8_t *)(source + offset);
            changes |= (uint64_t)(byte ^ *old) << 8 * (offset - start);
            *old = byte;
        }
    }

    for (size_t offset = first; changes && comparison->lowest && offset < end;) {
        size_t ignored = cm_ignored_bytes(comparison, offset);
        if (ignored == 0 && (uint8_t)(changes >> 8 * (offset - start)))
            return offset;
        offset += ignored > 0 ? ignored : 1;
    }
    return CM_NO_DIFFERENCE;
}

/* A whole comparison, on the calling thread. */
void cm_loop_compare(const cm_comparison *comparison);

#endif
