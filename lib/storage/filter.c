#include "storage/filter.h"

#include "base/lock.h"
#include "transfer/methods.h"
#include "transfer/pieces.h"

enum {
    WINDOWS = 256,
    STRIDED_RUNS = 8 /* at a time, since a new search is quicker than many runs between two rows */
};

/* Windows are collected from the tree under the lock, and moved without it. */
typedef struct filter {
    const cm_ranges *ranges;
    cm_states wanted;
    cm_piecework work;
    size_t moved, count;
    cm_span windows[WINDOWS];
} filter;

static cm_status send_windows(filter *filter, bool are_last)
{
    cm_status status = cm_piecework_add(&filter->work, filter->windows, filter->count);
    filter->count = 0;
    return are_last ? cm_piecework_finish(&filter->work) : status;
}

static void collect_in_range(filter *filter, cm_span *rest, size_t offset, size_t position)
{
    cm_span *windows = filter->windows + filter->count;
    size_t count =
        cm_ranges_take(filter->ranges, rest, filter->wanted, windows, WINDOWS - filter->count);
    size_t moved = 0;
    for (cm_span *window = windows; window < windows + count; window++) {
        moved += cm_span_size(*window);
        *window = (cm_span){window->start - offset + position, window->end - offset + position};
    }
    filter->moved += moved;
    filter->count += count;
}

static void collect_in_rows(filter *filter, cm_span *rest, const cm_grid *rows, size_t position)
{
    cm_span runs[STRIDED_RUNS];
    size_t count = cm_ranges_take(filter->ranges, rest, filter->wanted, runs,
                                  cm_min(STRIDED_RUNS, WINDOWS - filter->count));
    for (const cm_span *run = runs; run < runs + count; run++) {
        size_t start = cm_grid_bytes_below(rows, run->start),
               end = cm_grid_bytes_below(rows, run->end);
        if (start == end) {
            rest->start = cm_max(rest->start, cm_grid_locate(rows, end));
            continue;
        }
        filter->moved += end - start;
        filter->windows[filter->count++] = (cm_span){position + start, position + end};
    }
}

/* `rows` is a part of the source that ascends, and `position` that of its first byte. */
static void add_rows(filter *filter, cm_grid rows, size_t position)
{
    for (cm_span rest = cm_grid_bounds(&rows); rest.start < rest.end;) {
        cm_lock();
        if (rows.rows == 1)
            collect_in_range(filter, &rest, rows.offset, position);
        else
            collect_in_rows(filter, &rest, &rows, position);
        cm_unlock();
        if (filter->count == WINDOWS && send_windows(filter, false) != CM_OK)
            return;
    }
}

static cm_status filter_each_row(const cm_route *route, cm_span window, void *context)
{
    filter *filter = context;
    cm_piecework_begin(&filter->work, route);
    cm_shape positions = cm_shape_of((cm_span){0, window.end});
    for (cm_piece row; cm_next_piece(&positions, &route->source->shape, &window, &row);)
        add_rows(filter, cm_grid_of((cm_span){row.source, row.source + row.size}), row.target);
    return send_windows(filter, true);
}

cm_status cm_move_filtered(const cm_route *route, const cm_ranges *ranges, cm_states wanted,
                           size_t *moved)
{
    const cm_shape *source = &route->source->shape;
    filter filter;
    filter.ranges = ranges;
    filter.wanted = wanted;
    filter.moved = filter.count = 0;
    cm_status status;
    if (!source->list.size && cm_grid_ascends(&source->grid)) {
        cm_piecework_begin(&filter.work, route);
        add_rows(&filter, source->grid, 0);
        status = send_windows(&filter, true);
    } else if (!cm_shape_has_device_list(source)) { /* fetching the target's list would block */
        status = filter_each_row(route, (cm_span){0, source->size}, &filter);
    } else {
        status = cm_with_host_lists(route, (cm_span){0, source->size}, filter_each_row, &filter);
    }
    *moved = filter.moved;
    return status;
}
