/* From particles to the grid: a counting sort by cell, a deposit, and a reverse halo. */
#include "domain.h"

#include <mpi.h>

static void turn_counts_into_ends(cm_buffer *starts)
{
    cm_access all;
    CHECK(cm_buffer_acquire_host(starts, cm_all(), CM_READ_WRITE, &all));
    int32_t *counts = all.data;
    for (size_t i = 1; i < all.size / sizeof *counts; i++)
        counts[i] += counts[i - 1];
    CHECK(cm_release(&all));
}

void sort_by_cell(struct domain *domain)
{
    size_t count = particle_count(domain);
    int32_t zero = 0;
    CHECK(cm_buffer_fill(domain->buffers[STARTS], cm_all(), &zero, sizeof zero, domain->stream));
    LAUNCH(domain, count_by_cell, count, {X, CM_READ}, {Y, CM_READ}, {CELL, CM_OVERWRITE},
           {STARTS, CM_READ_WRITE});
    turn_counts_into_ends(domain->buffers[STARTS]);
    LAUNCH(domain, list_by_cell, count, {CELL, CM_READ}, {STARTS, CM_READ_WRITE},
           {LIST, CM_OVERWRITE});

    /* One call for all would be one launch, but columns this small would each borrow a spare. */
    cm_region order = cm_indexed_by(domain->buffers[LIST], sizeof(int32_t), count, RECORD);
    for (int c = 0; c < COLUMNS; c++)
        CHECK(cm_columns_select(&domain->columns[c], 1, order, domain->stream));
}

static cm_region row(int number)
{
    return cm_range(number * sizeof(int64_t[SIDE]), sizeof(int64_t[SIDE]));
}

/* Two slabs share the row of nodes between them. Each adds the other's part to its own. */
void plan_edges(struct domain *domain)
{
    cm_buffer *grid = domain->buffers[GRID], *out = domain->edges_out, *in = domain->edges_in;
    cm_region first = row(0), last = row(domain->own.rows);
    cm_copy packs[] = {
        {.target = out, .target_region = row(DOWN), .source = grid, .source_region = first},
        {.target = out, .target_region = row(UP), .source = grid, .source_region = last}};
    cm_copy sums[] = {
        {.target = grid, .target_region = last, .source = in, .source_region = row(DOWN)},
        {.target = grid, .target_region = first, .source = in, .source_region = row(UP)}};
    for (int i = 0; i < 2; i++) {
        sums[i].combine = CM_COMBINE_SUM;
        sums[i].type = CM_TYPE_INT64;
    }
    CHECK(cm_plan_create(packs, 2, &domain->pack_edges));
    CHECK(cm_plan_create(sums, 2, &domain->add_edges));
}

static void trade_edges(struct domain *domain, enum direction direction)
{
    cm_access out, in;
    CHECK(cm_buffer_acquire_host(domain->edges_out, row(direction), CM_READ, &out));
    CHECK(cm_buffer_acquire_host(domain->edges_in, row(direction), CM_OVERWRITE, &in));
    MPI_Sendrecv(out.data, SIDE, MPI_INT64_T, domain->neighbours[direction], 0, in.data, SIDE,
                 MPI_INT64_T, domain->neighbours[!direction], 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(cm_release(&in));
    CHECK(cm_release(&out));
}

void sum_charge(struct domain *domain)
{
    LAUNCH(domain, deposit, (domain->own.rows + 1) * SIDE, {X, CM_READ}, {Y, CM_READ},
           {CHARGE, CM_READ}, {STARTS, CM_READ}, {GRID, CM_OVERWRITE});
    CHECK(cm_plan_run(domain->pack_edges, domain->stream));
    trade_edges(domain, DOWN);
    trade_edges(domain, UP);
    CHECK(cm_plan_run(domain->add_edges, domain->stream));
}
