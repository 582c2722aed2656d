/* Particles change ranks. Only the leavers, and their number, come to the host. */
#include "domain.h"

#include <mpi.h>

static int list_leavers(struct domain *domain, enum direction direction)
{
    int32_t length = 0;
    CHECK(
        cm_buffer_fill(domain->buffers[LENGTH], cm_all(), &length, sizeof length, domain->stream));
    LAUNCH(domain, direction == UP ? list_rising : list_falling, particle_count(domain),
           {Y, CM_READ}, {VY, CM_READ}, {LIST, CM_OVERWRITE}, {LENGTH, CM_READ_WRITE});
    CHECK(cm_buffer_read(domain->buffers[LENGTH], cm_all(), &length, domain->stream));
    return length;
}

static void take_out(struct domain *domain, size_t leaving)
{
    cm_region list = cm_indexed_by(domain->buffers[LIST], sizeof(int32_t), leaving, RECORD);
    cm_copy copies[COLUMNS];
    for (int c = 0; c < COLUMNS; c++) {
        cm_region part = cm_range(c * leaving * RECORD, leaving * RECORD);
        cm_copy copy = {.target = domain->leavers,
                        .target_region = part,
                        .source = domain->buffers[c],
                        .source_region = list};
        copies[c] = copy;
    }
    CHECK(cm_buffer_resize(domain->leavers, leaving * sizeof(particle), domain->stream));
    CHECK(cm_copy_all(copies, COLUMNS, domain->stream));
    CHECK(cm_columns_remove(domain->columns, COLUMNS, list, domain->stream));
}

/* Returns how many have arrived from the other side. */
static int trade(struct domain *domain, enum direction direction, int leaving)
{
    int to = domain->neighbours[direction], from = domain->neighbours[!direction], arriving;
    MPI_Sendrecv(&leaving, 1, MPI_INT, to, 0, &arriving, 1, MPI_INT, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(cm_buffer_resize(domain->arrivals, arriving * sizeof(particle), domain->stream));

    cm_access out, in;
    CHECK(cm_buffer_acquire_host(domain->leavers, cm_all(), CM_READ, &out));
    CHECK(cm_buffer_acquire_host(domain->arrivals, cm_all(), CM_OVERWRITE, &in));
    MPI_Sendrecv(out.data, (int)out.size, MPI_BYTE, to, 0, in.data, (int)in.size, MPI_BYTE, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(cm_release(&in));
    CHECK(cm_release(&out));
    return arriving;
}

static void append(struct domain *domain, size_t arriving)
{
    size_t staying = particle_count(domain);
    cm_region end = cm_range(staying * RECORD, arriving * RECORD);
    cm_copy copies[COLUMNS];
    for (int c = 0; c < COLUMNS; c++) {
        cm_region part = cm_range(c * arriving * RECORD, arriving * RECORD);
        cm_copy copy = {.target = domain->buffers[c],
                        .target_region = end,
                        .source = domain->arrivals,
                        .source_region = part};
        copies[c] = copy;
    }
    CHECK(cm_columns_resize(domain->columns, COLUMNS, staying + arriving, domain->stream));
    CHECK(cm_copy_all(copies, COLUMNS, domain->stream));
    CHECK(cm_buffer_resize(domain->buffers[LIST], (staying + arriving) * sizeof(int32_t),
                           domain->stream));
}

void migrate(struct domain *domain, enum direction direction)
{
    int leaving = list_leavers(domain, direction);
    take_out(domain, leaving);
    append(domain, trade(domain, direction, leaving));
    domain->migrated += leaving;
}
