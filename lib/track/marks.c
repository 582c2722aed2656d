#include "track/marks.h"

enum {
    MARKED = CM_BOTH,
    UNMARKED = CM_NOWHERE,
    MOST_ROWS = 1 << 16
};

cm_marks cm_marks_make(size_t size, bool marked)
{
    return (cm_marks){cm_ranges_make(size, marked ? MARKED : UNMARKED)};
}

void cm_marks_free(cm_marks *marks)
{
    cm_ranges_free(&marks->ranges);
}

cm_status cm_marks_grow(cm_marks *marks, size_t size)
{
    cm_status status = cm_ranges_promise(&marks->ranges, 1);
    if (status == CM_OK) {
        cm_ranges_resize(&marks->ranges, size);
        cm_ranges_redeem(&marks->ranges, 1);
    }
    return status;
}

static void paint(cm_ranges *ranges, cm_span span, cm_states from, cm_states to)
{
    if (!cm_ranges_find(ranges, span, from))
        return;
    if (cm_ranges_promise(ranges, 1) == CM_OK) {
        cm_ranges_paint(ranges, span, from, to);
        cm_ranges_redeem(ranges, 1);
    } else {
        cm_ranges_paint(ranges, (cm_span){0, ranges->size}, MARKED, UNMARKED);
    }
}

void cm_marks_add(cm_marks *marks, cm_span span)
{
    paint(&marks->ranges, span, UNMARKED, MARKED);
}

void cm_marks_remove(cm_marks *marks, const cm_grid *bytes, cm_span within)
{
    cm_span span = cm_span_common(cm_grid_bounds(bytes), within);
    if (span.start == span.end)
        return;
    bool by_rows = bytes->rows > 1 && bytes->width > 0 && cm_grid_ascends(bytes);
    size_t position = by_rows ? cm_grid_bytes_below(bytes, span.start) : 0;
    size_t end = by_rows ? cm_grid_bytes_below(bytes, span.end) : 0;
    if (!by_rows || (end - position) / bytes->width > MOST_ROWS) {
        paint(&marks->ranges, span, MARKED, UNMARKED);
        return;
    }
    for (size_t size; position < end; position += size) {
        size_t offset = cm_grid_locate(bytes, position);
        size = cm_min(bytes->width - position % bytes->width, end - position);
        paint(&marks->ranges, (cm_span){offset, offset + size}, MARKED, UNMARKED);
    }
}

bool cm_marks_next(const cm_marks *marks, cm_span *rest, cm_span *run)
{
    return rest->start < rest->end && cm_ranges_next(&marks->ranges, rest, MARKED, run);
}
