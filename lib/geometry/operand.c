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

/* memcpy() bypasses the cache only for sizes far above a worker's share. Going through it would
 * read each target line first, which costs a third of the memory bandwidth. */
static void copy_past_cache(char *target, const char *source, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    done = cm_min(size, -(uintptr_t)target % CM_CACHE_LINE);
    memcpy(target, source, done);
    for (; done + CM_CACHE_LINE <= size; done += CM_CACHE_LINE)
        for (size_t i = done; i < done + CM_CACHE_LINE; i += sizeof(__m128i))
            _mm_stream_si128((void *)(target + i), _mm_loadu_si128((const void *)(source + i)));
    _mm_sfence();
#endif
    memcpy(target + done, source + done, size - done);
}

void cm_loop_copy(const cm_operand *target, const cm_operand *source, cm_span window)
{
    bool exceeds_cache = target->shape.size >= LARGER_THAN_CACHE;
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
