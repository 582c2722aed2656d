#include "transfer/filter.h"

#include "transfer/batch.h"
#include "transfer/lists.h"

typedef struct filter {
    const cm_ranges *ranges;
    cm_states wanted;
    cm_batch batch;
    cm_grid rows;    /* the part of the source being visited, which ascends */
    size_t position; /* of its first byte */
    size_t moved;
} filter;

static inline size_t position_of(const filter *filter, size_t offset)
{
    const cm_grid *rows = &filter->rows;
    return filter->position +
           (rows->rows == 1 ? offset - rows->offset : cm_grid_bytes_below(rows, offset));
}

static bool add_run(void *context, cm_span run)
{
    filter *filter = context;
    size_t start = position_of(filter, run.start), end = position_of(filter, run.end);
    filter->moved += end - start;
    return cm_batch_add(&filter->batch, (cm_span){start, end});
}

static void add_rows(filter *filter, cm_grid rows, size_t position)
{
    filter->rows = rows;
    filter->position = position;
    cm_ranges_visit(filter->ranges, cm_grid_bounds(&rows), filter->wanted, add_run, filter);
}

static cm_status filter_each_row(const cm_route *route, cm_span window, void *context)
{
    filter *filter = context;
    cm_batch_begin(&filter->batch, route);
    cm_shape positions = cm_shape_of((cm_span){0, window.end});
    for (cm_piece row; cm_next_piece(&positions, &route->source->shape, &window, &row);)
        add_rows(filter, cm_grid_of((cm_span){row.source, row.source + row.size}), row.target);
    return cm_batch_finish(&filter->batch);
}

cm_status cm_move_filtered(const cm_route *route, const cm_ranges *ranges, cm_states wanted,
                           size_t *moved)
{
    const cm_shape *source = &route->source->shape;
    filter filter;
    filter.ranges = ranges;
    filter.wanted = wanted;
    filter.moved = 0;
    cm_status status;
    if (!source->list.size && cm_grid_ascends(&source->grid)) {
        cm_batch_begin(&filter.batch, route);
        add_rows(&filter, source->grid, 0);
        status = cm_batch_finish(&filter.batch);
    } else {
        status = cm_with_host_lists(route, (cm_span){0, source->size}, filter_each_row, &filter);
    }
    *moved = filter.moved;
    return status;
}
