#include "transfer/filter.h"

#include "base/pause.h"
#include "transfer/lists.h"
#include "transfer/pieces.h"

enum {
    WINDOWS = 256,
    GAP_RUNS = 4 /* between two rows; with more, a new search is quicker */
};

/* Windows are collected from the tree, and moved in a pause. */
typedef struct filter {
    const cm_ranges *ranges;
    cm_states wanted;
    cm_piecework work;
    cm_grid rows;    /* the part of the source being visited, which ascends */
    size_t position; /* of its first byte */
    size_t resume;   /* the offset from which it is still to be visited */
    size_t moved, gap_runs, count;
    cm_span windows[WINDOWS];
} filter;

static inline size_t bytes_below(const cm_grid *rows, size_t offset)
{
    return rows->rows == 1 ? offset - rows->offset : cm_grid_bytes_below(rows, offset);
}

static bool collect_run(void *context, cm_span run)
{
    filter *filter = context;
    size_t start = bytes_below(&filter->rows, run.start), end = bytes_below(&filter->rows, run.end);
    if (start == end) {
        if (++filter->gap_runs % GAP_RUNS)
            return true;
        filter->resume = cm_grid_locate(&filter->rows, end);
        return false;
    }
    filter->gap_runs = 0;
    filter->moved += end - start;
    filter->windows[filter->count++] = (cm_span){filter->position + start, filter->position + end};
    if (filter->count == WINDOWS)
        filter->resume = run.end;
    return filter->count < WINDOWS;
}

static cm_status send_windows(filter *filter, bool are_last)
{
    cm_status status = cm_piecework_add(&filter->work, filter->windows, filter->count);
    filter->count = 0;
    return are_last ? cm_piecework_finish(&filter->work) : status;
}

static void add_rows(filter *filter, cm_grid rows, size_t position)
{
    filter->rows = rows;
    filter->position = position;
    for (cm_span rest = cm_grid_bounds(&rows); rest.start < rest.end; rest.start = filter->resume) {
        filter->resume = rest.end;
        cm_ranges_visit(filter->ranges, rest, filter->wanted, collect_run, filter);
        if (filter->count == WINDOWS && CM_PAUSED(send_windows(filter, false)) != CM_OK)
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
    return CM_PAUSED(send_windows(filter, true));
}

cm_status cm_move_filtered(const cm_route *route, const cm_ranges *ranges, cm_states wanted,
                           size_t *moved)
{
    const cm_shape *source = &route->source->shape;
    filter filter;
    filter.ranges = ranges;
    filter.wanted = wanted;
    filter.moved = filter.gap_runs = filter.count = 0;
    cm_status status;
    if (!source->list.size && cm_grid_ascends(&source->grid)) {
        cm_piecework_begin(&filter.work, route);
        add_rows(&filter, source->grid, 0);
        status = CM_PAUSED(send_windows(&filter, true));
    } else {
        status = cm_with_host_lists(route, (cm_span){0, source->size}, filter_each_row, &filter);
    }
    *moved = filter.moved;
    return status;
}
