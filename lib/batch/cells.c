/* The target is cut into *cells* of one width, and each cell lists the rows that reach it, as its
 * *picks*. That is a counting sort of the rows, which keeps their order.
 *
 * A cell is as wide as the average row. So there are at most three times as many picks as rows,
 * however those overlap, and the threads of a cell look at no more than three times the elements
 * that they combine. Records of one size get one pick each. */
#include "batch/cells.h"

#include <stdlib.h>

enum {
    BATCH = 128,
    MOST_ELEMENTS = 32768, /* of a cell, for the fields of a pick */
    LONGEST_SHORT = 48,    /* picks; a cell with more may be a chain */
    CHAINS_OF_A_PICK = 25, /* so many chains take as long as a thread does for one more pick */
    /* Planning may grow with the copies and indices, but not with the rows of a box. */
    FREE_BOX_ROWS = 1 << 18,
    BOX_ROWS_OF_A_COPY = 64
};

typedef struct counter {
    size_t cell;  /* its number, plus 1; or 0 if unused */
    size_t picks; /* first how many it has, and then where the next goes */
} counter;

typedef struct sorting {
    const cm_entry *const *entries;
    const cm_walk *sources;
    size_t count;
    size_t origin, width;
    int element_bits;

    /* A hash table. If it has room for all cells, each one's number is its place. */
    counter *counters;
    size_t counter_count;
    bool is_direct;
    cm_pick *picks; /* NULL while they are counted */

    /* Picks are handled in batches, whose cache misses overlap. */
    size_t waiting, cells[BATCH];
    cm_pick batch[BATCH];
} sorting;

static bool is_dense(const cm_walk *source)
{
    return source->grid.rows * source->grid.slices == 1 && !source->index_size &&
           !source->negation.flips;
}

/* Dense sources in a row that lie in one buffer share a term, whose positions count from the start
 * of the buffer. A kernel keeps a few terms at hand, but would fetch one of many for each pick. */
static bool shares_term(const sorting *sort, size_t entry)
{
    const cm_walk *source = &sort->sources[entry];
    return entry > 0 && is_dense(source) && is_dense(source - 1) && source->slot == source[-1].slot;
}

static inline size_t home_of(const sorting *sort, size_t cell)
{
    return sort->is_direct ? cell : (cell * CM_MIXER >> 16) % sort->counter_count;
}

static inline counter *counter_of(const sorting *sort, size_t cell)
{
    size_t place = home_of(sort, cell);
    while (!sort->is_direct && sort->counters[place].cell && sort->counters[place].cell != cell + 1)
        place = place + 1 < sort->counter_count ? place + 1 : 0;
    sort->counters[place].cell = cell + 1;
    return &sort->counters[place];
}

static void handle_batch(sorting *sort)
{
    size_t places[BATCH], count = sort->waiting;
    cm_pick *picks = sort->picks;
    for (size_t i = 0; i < count; i++) {
        places[i] = counter_of(sort, sort->cells[i])->picks++;
        if (picks)
            __builtin_prefetch(&picks[places[i]], 1);
    }
    for (size_t i = 0; picks && i < count; i++)
        picks[places[i]] = sort->batch[i];
    sort->waiting = 0;
}

static inline void visit_row(sorting *sort, cm_span row, uint32_t term, size_t position)
{
    size_t width = sort->width;
    size_t first = width & (width - 1) ? row.start / width : row.start >> __builtin_ctzll(width);
    for (size_t cell = first, start = cell * width; start < row.end; cell++, start += width) {
        __builtin_prefetch(&sort->counters[home_of(sort, cell)], 1);
        sort->cells[sort->waiting] = cell;
        sort->batch[sort->waiting++] =
            (cm_pick){position + start - row.start, term,
                      (uint16_t)((cm_max(row.start, start) - start) >> sort->element_bits),
                      (uint16_t)(cm_min(row.end - start, width) >> sort->element_bits)};
        if (sort->waiting == BATCH)
            handle_batch(sort);
    }
}

static void visit_rows(sorting *sort)
{
    uint32_t terms = 0;
    for (size_t i = 0; i < sort->count; i++) {
        const cm_shape *target = cm_target_of(sort->entries[i]);
        const cm_grid *grid = &target->grid;
        size_t position = is_dense(&sort->sources[i]) ? sort->sources[i].grid.offset : 0;
        terms += !shares_term(sort, i);
        for (size_t slice = 0; slice < grid->slices; slice++)
            for (size_t row = 0; row < grid->rows; row++, position += grid->width) {
                size_t record = target->list.size ? cm_indices_record(&target->list, row) : row;
                size_t start = grid->offset + slice * grid->slice_pitch + record * grid->row_pitch -
                               sort->origin;
                visit_row(sort, (cm_span){start, start + grid->width}, terms - 1, position);
            }
    }
    handle_batch(sort);
}

static cm_status count_picks(sorting *sort)
{
    cm_span hull = cm_target_of(sort->entries[0])->bounds;
    size_t rows = 0, box_rows = 0, bytes = 0, element = cm_element_size(sort->entries[0]);
    for (size_t i = 0; i < sort->count; i++) {
        const cm_shape *target = cm_target_of(sort->entries[i]);
        hull = cm_span_hull(hull, target->bounds);
        rows += target->grid.rows * target->grid.slices;
        box_rows += target->list.size ? 0 : target->grid.rows * target->grid.slices;
        bytes += cm_min(target->size, CM_MAX_SIZE / 2);
    }
    if (box_rows > FREE_BOX_ROWS + BOX_ROWS_OF_A_COPY * sort->count)
        return CM_ERROR_UNSUPPORTED;
    sort->origin = hull.start;
    size_t row_elements = cm_max(cm_divide_up(bytes / element, cm_max(rows, 1)), 1);
    sort->width = element * cm_min(row_elements, MOST_ELEMENTS);
    sort->element_bits = __builtin_ctzll(element);

    size_t cells = cm_divide_up(cm_span_size(hull), sort->width);
    size_t most_used = 2 * rows + bytes / sort->width;
    sort->is_direct = cells <= most_used;
    sort->counter_count = sort->is_direct ? cells : most_used + 1;
    if (!(sort->counters = cm_allocate_zeroed(sort->counter_count * sizeof(counter))))
        return CM_ERROR_HOST_MEMORY;
    visit_rows(sort);
    return CM_OK;
}

/* The cells of one job: those with from `least` to `most` picks. */
typedef struct cell_list {
    size_t least, most;
    size_t cells, picks;
    size_t offset; /* in the table */
} cell_list;

static void measure(const sorting *sort, cell_list *list)
{
    list->cells = list->picks = 0;
    for (const counter *each = sort->counters; each < sort->counters + sort->counter_count; each++)
        if (each->picks >= list->least && each->picks <= list->most) {
            list->cells++;
            list->picks += each->picks;
        }
}

/* Each list ends with one more cell, which tells where the last one's picks end. */
static void write_cells(const sorting *sort, char *table, const cell_list lists[2])
{
    cm_cell *cells[2] = {(cm_cell *)(void *)(table + lists[0].offset),
                         (cm_cell *)(void *)(table + lists[1].offset)};
    size_t firsts[2] = {0, lists[0].picks};
    for (counter *each = sort->counters; each < sort->counters + sort->counter_count; each++) {
        size_t picks = each->picks, list = picks > lists[0].most;
        if (picks == 0)
            continue;
        *cells[list]++ = (cm_cell){sort->origin + (each->cell - 1) * sort->width, firsts[list]};
        each->picks = firsts[list];
        firsts[list] += picks;
    }
    for (int list = 0; list < 2; list++)
        *cells[list] = (cm_cell){0, firsts[list]};
}

static cm_status add_job(cm_table *table, const sorting *sort, cm_job_kind kind,
                         const cell_list *list, size_t picks)
{
    if (list->cells == 0)
        return CM_OK;
    size_t term_count = 0;
    for (size_t i = 0; i < sort->count; i++)
        term_count += !shares_term(sort, i);
    cm_job *job;
    cm_grid grid = {.width = sort->width, .rows = list->cells, .slices = 1};
    CM_TRY(cm_table_open_job(table, kind, sort->entries[0], &grid,
                             sort->entries[0]->ends[CM_TARGET].slot, term_count, &job));
    job->cells = list->offset;
    job->picks = picks;
    cm_term *term = cm_job_terms(job);
    for (size_t i = 0; i < sort->count; i++) {
        if (shares_term(sort, i))
            continue;
        *term = (cm_term){.source = sort->sources[i]};
        if (is_dense(&term->source))
            term->source.grid.offset = 0;
        term++;
    }
    cm_job_close(job);
    return CM_OK;
}

/* The longest cells become chains, as far as that is faster than a thread for each element. */
static cell_list find_chains(const sorting *sort)
{
    for (size_t longest = LONGEST_SHORT;; longest *= 2) {
        cell_list chains = {.least = longest + 1, .most = SIZE_MAX};
        measure(sort, &chains);
        if (chains.cells * sort->width >> sort->element_bits <= CHAINS_OF_A_PICK * longest)
            return chains;
    }
}

static cm_status add_jobs(cm_table *table, sorting *sort)
{
    cell_list lists[2] = {[1] = find_chains(sort)};
    lists[0] = (cell_list){.least = 1, .most = lists[1].least - 1};
    measure(sort, &lists[0]);
    for (int i = 0; i < 2; i++)
        CM_TRY(cm_table_append(table, (lists[i].cells + 1) * sizeof(cm_cell), &lists[i].offset));
    size_t picks;
    CM_TRY(cm_table_append(table, (lists[0].picks + lists[1].picks) * sizeof(cm_pick), &picks));
    write_cells(sort, table->bytes, lists);
    sort->picks = (cm_pick *)(void *)(table->bytes + picks);
    visit_rows(sort);

    CM_TRY(add_job(table, sort, CM_JOB_CHAINS, &lists[1], picks));
    return add_job(table, sort, CM_JOB_CELLS, &lists[0], picks);
}

cm_status cm_table_add_cells(cm_table *table, const cm_entry *const *entries,
                             const cm_walk *sources, size_t count)
{
    sorting sort = {entries, sources, .count = count};
    cm_status status = count_picks(&sort);
    if (status == CM_OK)
        status = add_jobs(table, &sort);
    free(sort.counters);
    return status;
}
