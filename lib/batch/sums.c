/* Sums, minima and maxima that have the bits of a serial loop, and need no atomics.
 *
 * The copies' targets are cut into pieces that do not overlap, and each piece lists the copies that
 * reach it. One thread then does all that happens to an element, in the order of the copies.
 *
 * Copies that combine alike, and whose targets' bounding ranges overlap, form a *cluster*. If its
 * targets are boxes of one array, as in a halo, they are cut axis by axis into smaller boxes, each
 * of which is a job. Otherwise they are cut row by row, and the short pieces become the cells of a
 * single job. */
#include "batch/sums.h"

#include <stdlib.h>

#define NO_PITCH ((size_t)1 << 62)

enum {
    AXES = 3,
    WIDEST_CELL = 2048, /* a longer stretch is a job of its own, */
    MOST_AVERAGES = 32, /* and so is one that is longer than this many average ones */
    MOST_BOX_ROWS = 1 << 18
};

/* Its entries are in the caller's order. */
typedef struct cluster {
    cm_table *table;
    const cm_entry **entries;
    size_t count, budget;
    uint32_t slot;
    cm_walk *sources;
    /* If the targets are boxes of one array. */
    size_t origin, pitches[AXES];
    cm_span (*boxes)[AXES];
} cluster;

/* ---- Cutting overlapping spans into stretches, within each of which the same ones overlap ---- */

/* Stretch i runs from points[i] to points[i + 1]. The spans that cover it are those whose numbers
 * run from covers[firsts[i]] up to covers[firsts[i + 1]], in ascending order. */
typedef struct cut_spans {
    size_t count;
    size_t *points, *firsts, *covers;
} cut_spans;

static int compare_points(const void *left, const void *right)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static void find_points(cut_spans *cuts, const cm_span *spans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cuts->points[2 * i] = spans[i].start;
        cuts->points[2 * i + 1] = spans[i].end;
    }
    qsort(cuts->points, 2 * count, sizeof *cuts->points, compare_points);
    for (size_t i = 1; i < 2 * count; i++)
        if (cuts->points[i] != cuts->points[cuts->count])
            cuts->points[++cuts->count] = cuts->points[i];
}

static size_t stretch_at(const cut_spans *cuts, size_t point)
{
    size_t low = 0;
    for (size_t count = cuts->count + 1, half; (half = count / 2) > 0; count -= half)
        low += cuts->points[low + half] <= point ? half : 0;
    return low;
}

/* The covers can be quadratic in number, so they are counted against `budget`; beyond it, this is
 * CM_ERROR_UNSUPPORTED. Whatever the status, free_cuts() follows. */
static cm_status make_cuts(const cm_span *spans, size_t count, size_t *budget, cut_spans *out)
{
    *out = (cut_spans){.points = cm_allocate_zeroed(5 * count * sizeof(size_t))};
    if (!out->points)
        return CM_ERROR_HOST_MEMORY;
    find_points(out, spans, count);
    size_t *firsts = out->firsts = out->points + 2 * count, *starts = firsts + 2 * count, total = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t k = starts[i] = stretch_at(out, spans[i].start); out->points[k] < spans[i].end;
             k++) {
            if (total++ == *budget)
                return CM_ERROR_UNSUPPORTED;
            firsts[k]++;
        }
    *budget -= total;
    if (!(out->covers = cm_reallocate(NULL, total * sizeof *out->covers)))
        return CM_ERROR_HOST_MEMORY;

    for (size_t k = 1; k <= out->count; k++)
        firsts[k] += firsts[k - 1];
    for (size_t i = count; i-- > 0;)
        for (size_t k = starts[i]; out->points[k] < spans[i].end; k++)
            out->covers[--firsts[k]] = i;
    return CM_OK;
}

static void free_cuts(cut_spans *cuts)
{
    free(cuts->points);
    free(cuts->covers);
}

static size_t budget_for(size_t spans)
{
    return 4096 + 8 * spans;
}

/* ---- Targets that are boxes of one array ---- */

static cm_status open_box(cluster *cluster, const cm_grid *grid, size_t term_count, cm_job **out)
{
    return cm_table_open_job(cluster->table, CM_JOB_BOX, cluster->entries[0], grid, cluster->slot,
                             term_count, out);
}

static cm_status add_alone(cluster *cluster)
{
    const cm_grid *grid = &cm_target_of(cluster->entries[0])->grid;
    cm_job *job;
    CM_TRY(open_box(cluster, grid, 1, &job));
    *cm_job_terms(job) = (cm_term){cluster->sources[0], 0, grid->width, grid->width * grid->rows};
    cm_job_close(job);
    return CM_OK;
}

/* The least and the greatest pitch that occur are taken for the array's. */
static void guess_pitches(cluster *cluster)
{
    size_t least = NO_PITCH, most = 0;
    for (size_t i = 0; i < cluster->count; i++) {
        const cm_grid *grid = &cm_target_of(cluster->entries[i])->grid;
        if (grid->rows > 1)
            least = cm_min(least, grid->row_pitch);
        most = cm_max(most, cm_max(grid->row_pitch, grid->slice_pitch));
    }
    cluster->pitches[0] = 1;
    cluster->pitches[1] = least;
    cluster->pitches[2] = most > least ? most : NO_PITCH;
}

/* Finds a grid's place in the array, undoing what cm_grid_simplify() did. */
static bool place_box(const cluster *cluster, const cm_grid *grid, cm_span box[AXES])
{
    size_t row = cluster->pitches[1], slice = cluster->pitches[2],
           offset = grid->offset - cluster->origin;
    size_t x = offset % slice % row, y = offset % slice / row, z = offset / slice;
    size_t width = grid->width, rows = grid->rows, slices = grid->slices;
    if (rows > 1 && slices == 1 && grid->row_pitch == slice) {
        slices = rows;
        rows = 1;
    } else if ((rows > 1 && grid->row_pitch != row) || (slices > 1 && grid->slice_pitch != slice)) {
        return false;
    }
    if (x == 0 && width > row && width % row == 0 && rows == 1) {
        rows = width / row;
        width = row;
    }
    if (y == 0 && rows > slice / row && rows * row % slice == 0 && slice % row == 0 &&
        slices == 1) {
        slices = rows * row / slice;
        rows = slice / row;
    }
    box[0] = (cm_span){x, x + width};
    box[1] = (cm_span){y, y + rows};
    box[2] = (cm_span){z, z + slices};
    return x + width <= row && (y + rows - 1) * row + x + width <= slice;
}

static bool place_boxes(cluster *cluster, size_t origin)
{
    cluster->origin = origin;
    for (size_t i = 0; i < cluster->count; i++) {
        const cm_shape *target = cm_target_of(cluster->entries[i]);
        if (target->list.size || !place_box(cluster, &target->grid, cluster->boxes[i]))
            return false;
    }
    return true;
}

static cm_status add_piece(cluster *cluster, const cm_span piece[AXES], const size_t *numbers,
                           size_t count)
{
    const size_t *pitches = cluster->pitches;
    cm_grid grid = {cluster->origin + piece[0].start + piece[1].start * pitches[1] +
                        piece[2].start * pitches[2],
                    cm_span_size(piece[0]),
                    cm_span_size(piece[1]),
                    pitches[1],
                    cm_span_size(piece[2]),
                    pitches[2]};
    cm_job *job;
    CM_TRY(open_box(cluster, &grid, count, &job));
    for (size_t i = 0; i < count; i++) {
        const cm_span *box = cluster->boxes[numbers[i]];
        size_t row_step = cm_span_size(box[0]), slice_step = row_step * cm_span_size(box[1]);
        size_t position = piece[0].start - box[0].start +
                          (piece[1].start - box[1].start) * row_step +
                          (piece[2].start - box[2].start) * slice_step;
        cm_job_terms(job)[i] =
            (cm_term){cluster->sources[numbers[i]], position, row_step, slice_step};
    }
    cm_job_close(job);
    return CM_OK;
}

/* Cuts these boxes along `axis` and then along the faster ones. `piece` has the slower axes. */
static cm_status cut_boxes(cluster *cluster, int axis, cm_span piece[AXES], const size_t *numbers,
                           size_t count)
{
    cm_span *spans = cm_reallocate(NULL, count * sizeof *spans);
    if (!spans)
        return CM_ERROR_HOST_MEMORY;
    for (size_t i = 0; i < count; i++)
        spans[i] = cluster->boxes[numbers ? numbers[i] : i][axis];
    cut_spans cuts;
    cm_status status = make_cuts(spans, count, &cluster->budget, &cuts);
    free(spans);
    for (size_t k = 0; status == CM_OK && k < cuts.count; k++) {
        size_t *covers = cuts.covers + cuts.firsts[k],
               cover_count = cuts.firsts[k + 1] - cuts.firsts[k];
        for (size_t i = 0; numbers && i < cover_count; i++)
            covers[i] = numbers[covers[i]];
        piece[axis] = (cm_span){cuts.points[k], cuts.points[k + 1]};
        if (cover_count > 0)
            status = axis > 0 ? cut_boxes(cluster, axis - 1, piece, covers, cover_count)
                              : add_piece(cluster, piece, covers, cover_count);
    }
    free_cuts(&cuts);
    return status;
}

static cm_status add_boxes(cluster *cluster, size_t lowest)
{
    guess_pitches(cluster);
    if (!place_boxes(cluster, lowest) && !place_boxes(cluster, 0))
        return CM_ERROR_UNSUPPORTED;
    cm_table *table = cluster->table;
    size_t size = table->size, job_count = table->job_count;
    cm_span piece[AXES];
    cluster->budget = budget_for(cluster->count);
    cm_status status = cut_boxes(cluster, AXES - 1, piece, NULL, cluster->count);
    if (status != CM_OK) {
        table->size = size;
        table->job_count = job_count;
    }
    return status;
}

/* ---- Any other targets, row by row ---- */

typedef struct rows {
    cm_span *spans;
    cm_pick *starts;
    cut_spans cuts;
    size_t widest_cell;
} rows;

static cm_pick pick_at(const rows *rows, size_t stretch, size_t cover)
{
    size_t row = rows->cuts.covers[cover];
    cm_pick pick = rows->starts[row];
    pick.position += rows->cuts.points[stretch] - rows->spans[row].start;
    return pick;
}

static cm_cell cell_at(const cut_spans *cuts, size_t stretch)
{
    return (cm_cell){cuts->points[stretch], cuts->firsts[stretch],
                     cuts->firsts[stretch + 1] - cuts->firsts[stretch],
                     cuts->points[stretch + 1] - cuts->points[stretch]};
}

static cm_status add_stretch(cluster *cluster, const rows *rows, size_t stretch)
{
    cm_cell cell = cell_at(&rows->cuts, stretch);
    cm_grid grid = cm_grid_of((cm_span){cell.offset, cell.offset + cell.width});
    cm_job *job;
    CM_TRY(open_box(cluster, &grid, cell.count, &job));
    for (size_t i = 0; i < cell.count; i++) {
        cm_pick pick = pick_at(rows, stretch, cell.first + i);
        cm_job_terms(job)[i] = (cm_term){cluster->sources[pick.term], pick.position, 0, 0};
    }
    cm_job_close(job);
    return CM_OK;
}

static cm_status add_cells(cluster *cluster, const rows *rows, const cm_grid *grid,
                           size_t pick_count)
{
    cm_table *table = cluster->table;
    size_t cells_at, picks_at;
    CM_TRY(cm_table_append(table, grid->rows * sizeof(cm_cell), &cells_at));
    CM_TRY(cm_table_append(table, pick_count * sizeof(cm_pick), &picks_at));
    cm_cell *cells = (cm_cell *)(void *)(table->bytes + cells_at);
    cm_pick *picks = (cm_pick *)(void *)(table->bytes + picks_at);
    for (size_t k = 0, next = 0; k < rows->cuts.count; k++) {
        cm_cell cell = cell_at(&rows->cuts, k);
        if (cell.count == 0 || cell.width > rows->widest_cell)
            continue;
        *cells++ = (cm_cell){cell.offset, next, cell.count, cell.width};
        for (size_t i = 0; i < cell.count; i++)
            picks[next++] = pick_at(rows, k, cell.first + i);
    }

    cm_job *job;
    CM_TRY(cm_table_open_job(table, CM_JOB_CELLS, cluster->entries[0], grid, cluster->slot,
                             cluster->count, &job));
    job->cells = cells_at;
    job->picks = picks_at;
    for (size_t i = 0; i < cluster->count; i++)
        cm_job_terms(job)[i] = (cm_term){.source = cluster->sources[i]};
    cm_job_close(job);
    return CM_OK;
}

/* Each cell gets as many threads as the widest needs, so none may be far wider than most. */
static size_t find_widest_cell(const cut_spans *cuts)
{
    size_t count = 0, bytes = 0;
    for (size_t k = 0; k < cuts->count; k++) {
        cm_cell cell = cell_at(cuts, k);
        if (cell.count > 0 && cell.width <= WIDEST_CELL) {
            count++;
            bytes += cell.width;
        }
    }
    return count > 0 ? cm_min(MOST_AVERAGES * bytes / count, WIDEST_CELL) : 0;
}

static cm_status add_stretches(cluster *cluster, rows *rows)
{
    rows->widest_cell = find_widest_cell(&rows->cuts);
    cm_grid cells = {.slices = 1};
    size_t pick_count = 0;
    for (size_t k = 0; k < rows->cuts.count; k++) {
        cm_cell cell = cell_at(&rows->cuts, k);
        if (cell.count > 0 && cell.width > rows->widest_cell) {
            CM_TRY(add_stretch(cluster, rows, k));
        } else if (cell.count > 0) {
            cells.rows++;
            cells.width = cm_max(cells.width, cell.width);
            pick_count += cell.count;
        }
    }
    return cells.rows > 0 ? add_cells(cluster, rows, &cells, pick_count) : CM_OK;
}

static cm_status add_rows(cluster *cluster)
{
    size_t count = 0, given = 0, next = 0, unused;
    for (size_t i = 0; i < cluster->count; i++) {
        const cm_shape *target = cm_target_of(cluster->entries[i]);
        count += target->size / target->grid.width;
        given += target->list.size ? target->grid.rows : 1;
    }
    /* Planning may grow with the copies and indices, but not with the rows of a box. */
    if (count - given > MOST_BOX_ROWS)
        return CM_ERROR_UNSUPPORTED;
    rows rows = {.spans = cm_reallocate(NULL, count * (sizeof(cm_span) + sizeof(cm_pick)))};
    if (!rows.spans)
        return CM_ERROR_HOST_MEMORY;
    rows.starts = (cm_pick *)(rows.spans + count);
    for (size_t i = 0; i < cluster->count; i++) {
        const cm_shape *target = cm_target_of(cluster->entries[i]);
        for (size_t position = 0; position < target->size; position += target->grid.width) {
            size_t offset = cm_shape_locate(target, position, &unused);
            rows.spans[next] = (cm_span){offset, offset + target->grid.width};
            rows.starts[next++] = (cm_pick){i, position};
        }
    }
    cm_status status = make_cuts(rows.spans, count, &(size_t){budget_for(count)}, &rows.cuts);
    if (status == CM_OK)
        status = add_stretches(cluster, &rows);
    free_cuts(&rows.cuts);
    free(rows.spans);
    return status;
}

/* ---- Clusters ---- */

static int compare_numbers(const void *left, const void *right)
{
    const cm_entry *a = *(const cm_entry *const *)left, *b = *(const cm_entry *const *)right;
    return (a->number > b->number) - (a->number < b->number);
}

/* The entries come sorted by where their targets start. */
static cm_status add_cluster(cluster *cluster)
{
    size_t lowest = cm_target_of(cluster->entries[0])->bounds.start;
    qsort(cluster->entries, cluster->count, sizeof(cm_entry *), compare_numbers);
    cluster->slot = cluster->entries[0]->ends[CM_TARGET].slot;
    for (size_t i = 0; i < cluster->count; i++)
        CM_TRY(cm_table_walk(cluster->table, cluster->entries[i], CM_SOURCE, &cluster->sources[i]));
    if (cluster->count == 1 && !cm_target_of(cluster->entries[0])->list.size)
        return add_alone(cluster);
    cm_status status = add_boxes(cluster, lowest);
    return status == CM_ERROR_UNSUPPORTED ? add_rows(cluster) : status;
}

static uint64_t kind_of(const cm_entry *entry)
{
    return (uint64_t)entry->ends[CM_TARGET].slot << 16 | (uint64_t)entry->combine << 8 |
           entry->type;
}

static int compare_targets(const void *left, const void *right)
{
    const cm_entry *a = *(const cm_entry *const *)left, *b = *(const cm_entry *const *)right;
    if (kind_of(a) != kind_of(b))
        return kind_of(a) > kind_of(b) ? 1 : -1;
    size_t x = cm_target_of(a)->bounds.start, y = cm_target_of(b)->bounds.start;
    return (x > y) - (x < y);
}

cm_status cm_table_add_in_order(cm_table *table, const cm_entry **entries, size_t count)
{
    if (count == 0)
        return CM_OK;
    cluster cluster = {.table = table};
    if (!(cluster.sources = cm_reallocate(NULL, count * (sizeof(cm_walk) + sizeof *cluster.boxes))))
        return CM_ERROR_HOST_MEMORY;
    cluster.boxes = (void *)(cluster.sources + count);
    qsort(entries, count, sizeof(cm_entry *), compare_targets);
    cm_status status = CM_OK;
    for (size_t first = 0, next = 0; status == CM_OK && first < count; first = next) {
        size_t end = cm_target_of(entries[next++])->bounds.end;
        while (next < count && kind_of(entries[next]) == kind_of(entries[first]) &&
               cm_target_of(entries[next])->bounds.start < end)
            end = cm_max(end, cm_target_of(entries[next++])->bounds.end);
        cluster.entries = entries + first;
        cluster.count = next - first;
        status = add_cluster(&cluster);
    }
    free(cluster.sources);
    return status;
}

/* ---- A whole batch ---- */

static cm_status add_all(cm_table *table, const cm_batch *batch, const cm_entry **ordered)
{
    size_t count = 0;
    CM_EACH (entry, batch->entries) {
        if (ordered && entry->combine != CM_COMBINE_REPLACE &&
            !cm_group_root(batch, entry->ends[CM_TARGET].group)->needs_atomics)
            ordered[count++] = entry;
        else
            CM_TRY(cm_table_add(table, entry));
    }
    CM_TRY(cm_table_add_in_order(table, ordered, count));
    return cm_table_finish(table);
}

cm_status cm_table_make(cm_table *table, const cm_batch *batch, bool ordered)
{
    size_t likely_size =
        batch->entries.count * (sizeof(cm_job) + sizeof(cm_term) + 3 * sizeof(cm_tile));
    if (!cm_array_reserve(&table->bytes, &table->room, likely_size, sizeof *table->bytes))
        return CM_ERROR_HOST_MEMORY;
    if (!cm_array_reserve(&table->jobs, &table->job_room, batch->entries.count,
                          sizeof *table->jobs))
        return CM_ERROR_HOST_MEMORY;
    const cm_entry **entries =
        ordered ? cm_reallocate(NULL, batch->entries.count * sizeof(cm_entry *)) : NULL;
    cm_status status = ordered && !entries ? CM_ERROR_HOST_MEMORY : add_all(table, batch, entries);
    free(entries);
    return status;
}
