/* Comparisons as loops, for shadows and the simulated device. */
#include "geometry/comparison.h"

#include <string.h>

enum {
    WORDS_AT_ONCE = 8
};

/* Most bytes are as they were, and this passes over them at the speed of memory. */
CM_MAY_RACE static size_t skip_equal(const cm_comparison *comparison, size_t start)
{
    for (; start + 8 * WORDS_AT_ONCE <= comparison->span.end; start += 8 * WORDS_AT_ONCE) {
        const cm_any_word *target = (const cm_any_word *)(comparison->target + start);
        const cm_any_word *source = (const cm_any_word *)(comparison->source + start);
        uint64_t changes = 0;
        for (int i = 0; i < WORDS_AT_ONCE; i++)
            changes |= target[i] ^ source[i];
        if (changes)
            break;
    }
    return start;
}

CM_MAY_RACE void cm_loop_compare(const cm_comparison *comparison)
{
    cm_span span = comparison->span;
    if (!comparison->source && !comparison->lowest) {
        memset(comparison->target + span.start, comparison->value, cm_span_size(span));
        return;
    }
    for (size_t start = span.start / 8 * 8; start < span.end;) {
        if (comparison->source && comparison->lowest)
            start = skip_equal(comparison, start);
        for (size_t end = cm_min(start + 8 * WORDS_AT_ONCE, span.end); start < end; start += 8) {
            size_t found = cm_compare_word(comparison, start);
            if (comparison->lowest && found < *comparison->lowest)
                *comparison->lowest = found;
        }
    }
}
