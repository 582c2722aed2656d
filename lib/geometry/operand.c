#include "geometry/operand.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define LARGER_THAN_CACHE (32 * CM_MIB)

char *cm_no_bytes(void)
{
    static _Alignas(CM_ALIGNMENT) char nothing;
    return &nothing;
}

cm_operand cm_window_operand(cm_place place, cm_span window)
{
    cm_operand operand = {place, cm_shape_of((cm_span){0, window.end})};
    operand.shape.size = cm_span_size(window);
    operand.shape.grid.offset = -window.start; /* wraps back when a position is added */
    return operand;
}

bool cm_next_piece(const cm_shape *target, const cm_shape *source, cm_span *window, cm_piece *out)
{
    while (window->start < window->end) {
        size_t target_run, source_run;
        out->target = cm_shape_locate(target, window->start, &target_run);
        out->source = cm_shape_locate(source, window->start, &source_run);
        out->size = cm_min(cm_span_size(*window), cm_min(target_run, source_run));
        window->start += out->size;
        if (out->target != CM_SKIPPED && out->source != CM_SKIPPED)
            return true;
    }
    return false;
}

#ifdef __SSE2__
enum {
    PAGE = 4096,
    PAIR = 2 * CM_CACHE_LINE
};

static inline void stream_pair(char *target, const char *source)
{
    for (size_t line = 0; line < PAIR; line += CM_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)source + 2 * (size_t)PAIR + line));
#pragma GCC unroll 8
    for (size_t i = 0; i < PAIR; i += sizeof(__m128i))
        _mm_stream_si128((void *)(target + i), _mm_loadu_si128((const void *)(source + i)));
}
#endif

/* memcpy() bypasses the cache only for sizes far above a worker's share. Going through it would
 * read each target line first, which costs a third of the memory bandwidth. */
static void copy_past_cache(char *target, const char *source, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    /* Reading four pages in turn is a quarter faster on a Xeon, and half as fast on an EPYC. */
    size_t stretch = __builtin_cpu_is("intel") ? 4 * PAGE : PAGE;
    done = cm_min(size, -(uintptr_t)target % CM_CACHE_LINE);
    memcpy(target, source, done);
    for (; done + stretch <= size; done += stretch)
        for (size_t first = done; first < done + PAGE; first += PAIR)
            for (size_t at = first; at < done + stretch; at += PAGE)
                stream_pair(target + at, source + at);
    for (; done + PAIR <= size; done += PAIR)
        stream_pair(target + done, source + done);
    _mm_sfence();
#endif
    memcpy(target + done, source + done, size - done);
}

void cm_loop_copy(const cm_operand *target, const cm_operand *source, cm_span window)
{
    /* Either may be just a window of the other. */
    bool exceeds_cache = cm_max(target->shape.size, source->shape.size) >= LARGER_THAN_CACHE;
    for (cm_piece piece; cm_next_piece(&target->shape, &source->shape, &window, &piece);) {
        char *to = target->place.address + piece.target;
        const char *from = source->place.address + piece.source;
        if (exceeds_cache && piece.size >= 4 * CM_KIB)
            copy_past_cache(to, from, piece.size);
        else
            memcpy(to, from, piece.size);
    }
}

void cm_loop_fill(const cm_operand *target, const cm_pattern *pattern, cm_span window)
{
    /* Copying from a tile never reads the target, which may be write-combined. */
    unsigned char tile[4 * CM_KIB];
    size_t period = pattern->size;
    size_t tiled = cm_min(sizeof tile / period, cm_span_size(window) / period + 2) * period;
    for (size_t i = 0; period > 1 && i < tiled; i += period)
        memcpy(tile + i, pattern->bytes, period);

    cm_shape positions = cm_shape_of((cm_span){0, window.end});
    for (cm_piece piece; cm_next_piece(&target->shape, &positions, &window, &piece);) {
        char *row = target->place.address + piece.target;
        if (period == 1) {
            memset(row, pattern->bytes[0], piece.size);
            continue;
        }
        for (size_t done = 0; done < piece.size; done += tiled - period)
            memcpy(row + done, tile + piece.source % period,
                   cm_min(tiled - period, piece.size - done));
    }
}

cm_pattern cm_pattern_of(const void *bytes, size_t size)
{
    cm_pattern pattern = {.size = 1};
    memcpy(pattern.bytes, bytes, size);
    while (size % pattern.size ||
           memcmp(pattern.bytes, pattern.bytes + pattern.size, size - pattern.size) != 0)
        pattern.size++;
    return pattern;
}
