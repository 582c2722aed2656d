/* Usage: mpirun -n RANKS halos CASES [WAY...]
 * Runs CASES random grids and meshes for each way and each number of ranks, and the other cases
 * once for each way. With "long" for CASES, it sends one message of over 2 GiB. */
#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static team current;
static uint64_t state, seed;
int failing_send;

_Noreturn void die(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: %s\n  rank %d of %d, way %s, nodes of %d, self %d, seed %llu\n  %s\n",
            file, line, what, current.rank, current.size, current.way ? current.way : "none",
            current.node_size, current.sends_to_itself, (unsigned long long)seed, cm_last_error());
    _exit(1);
}

bool last_error_has(const char *words)
{
    return strstr(cm_last_error(), words);
}

size_t below(size_t limit)
{
    uint64_t mixed = state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return (mixed >> 11) % limit;
}

/* These two take the place of MPI's own, through its profiling interface. */
int MPI_Comm_split_type(MPI_Comm communicator, int type, int key, MPI_Info info, MPI_Comm *out)
{
    if (current.node_size == 0)
        return PMPI_Comm_split_type(communicator, type, key, info, out);
    return MPI_Comm_split(communicator, current.rank / current.node_size, key, out);
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int rank, int tag,
              MPI_Comm communicator, MPI_Request *request)
{
    if (failing_send > 0 && --failing_send == 0)
        return MPI_ERR_OTHER;
    return PMPI_Isend(data, count, type, rank, tag, communicator, request);
}

void restart(const char *way, bool sends_to_itself)
{
    CHECK(cm_shutdown());
    CHECK(cm_configure("mpi_way", way));
    CHECK(cm_configure("mpi_self", sends_to_itself ? "on" : "off"));
}

cm_buffer *buffer_with(const void *values, size_t size, cm_stream stream)
{
    cm_buffer *buffer;
    CHECK(cm_buffer_create(size, NULL, &buffer));
    CHECK(cm_buffer_write(buffer, cm_all(), values, stream));
    return buffer;
}

bool holds(cm_buffer *buffer, const void *values)
{
    cm_access access;
    CHECK(cm_buffer_acquire_host(buffer, cm_all(), CM_READ, &access));
    bool is_equal = access.size == 0 || memcmp(access.data, values, access.size) == 0;
    CHECK(cm_release(&access));
    return is_equal;
}

/* Ranks that have no part in a case leave the cores to the others. */
static void meet(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        usleep(2000);
}

static bool join(const char *way, int size, int node_size, bool sends_to_itself)
{
    if (current.size > 0 && current.communicator != MPI_COMM_NULL)
        MPI_Comm_free(&current.communicator);
    meet();
    current = (team){
        .size = size, .way = way, .node_size = node_size, .sends_to_itself = sends_to_itself};
    MPI_Comm_rank(MPI_COMM_WORLD, &current.rank);
    MPI_Comm_split(MPI_COMM_WORLD, current.rank < size ? 0 : MPI_UNDEFINED, 0,
                   &current.communicator);
    restart(way, sends_to_itself);
    return current.rank < size;
}

static void run_way(const char *way, int most, int cases, uint64_t number)
{
    for (int size = 1; size <= most; size++) {
        if (!join(way, size, size % 2 && size > 1 ? 2 : 0, size % 3 == 1))
            continue;
        for (int i = 0; i < cases; i++) {
            state = seed = 1000000 * number + 10000 * (uint64_t)size + (uint64_t)i;
            random_grid(&current, i == 0 && size <= 4);
            random_mesh(&current, i == 0 && size <= 4);
        }
    }
    if (most >= 4 && join(way, 4, 2, false)) {
        reports(&current);
        orders(&current);
        failures(&current);
    }
}

/* Only the simulated device suits every MPI. */
static bool is_possible(const char *way)
{
    join(way, 1, 0, false);
    cm_halo *halo = NULL;
    cm_halo_field field = {.buffer = buffer_with("x", 1, NULL), .components = 1};
    cm_status status =
        cm_halo_create_indexed(MPI_COMM_WORLD, NULL, NULL, NULL, 0, &field, 1, &halo);
    EXPECT(status == CM_OK || (status == CM_ERROR_UNSUPPORTED && last_error_has("CM_MPI_WAY") &&
                               !strcmp(way, "device") && strcmp(cm_backend_name(), "sim") != 0));
    cm_halo_destroy(halo);
    cm_buffer_decref(field.buffer);
    if (current.rank == 0)
        printf("%s: %s\n", way, status == CM_OK ? "runs" : "refused by this MPI");
    return status == CM_OK;
}

/* A halo that outlives MPI can still be destroyed. */
static void finalize_under_a_halo(int size)
{
    join("auto", size, 0, true);
    if (size == 4) /* Its buffers last until MPI ends. */
        giving_up(&current);
    int device = -1, next = (current.rank + 1) % size;
    CHECK(cm_mpi_pick_device(MPI_COMM_WORLD, &device));
    EXPECT(device == current.rank % cm_device_count());
    static char report[1 << 16];
    cm_report(report, sizeof report);
    EXPECT(strstr(report, " uses device "));
    cm_halo *halo, *other;
    cm_halo_field field = {.buffer = buffer_with("xy", 2, NULL), .components = 1};
    CHECK(cm_halo_create_indexed(MPI_COMM_WORLD, &(int64_t){1}, &next, &(int64_t){0}, 1, &field, 1,
                                 &halo));
    CHECK(cm_halo_fill(halo, NULL));
    EXPECT(holds(field.buffer, "xx"));
    if (current.rank == 1)
        EXPECT_FAILURE(CM_ERROR_INVALID, "has called MPI_Finalize", cm_halo_fill(halo, NULL));
    MPI_Comm_free(&current.communicator);
    MPI_Finalize();
    EXPECT_FAILURE(CM_ERROR_INVALID, "after MPI_Finalize", cm_halo_fill(halo, NULL));
    EXPECT_FAILURE(CM_ERROR_INVALID, "after MPI_Finalize",
                   cm_halo_create_mpi(MPI_COMM_WORLD, NULL, NULL, 0, &other));
    cm_halo_destroy(halo);
    cm_buffer_decref(field.buffer);
    CHECK(cm_shutdown());
}

int main(int count, char **arguments)
{
    EXPECT(count >= 2);
    EXPECT_FAILURE(CM_ERROR_INVALID, "before MPI_Init", cm_mpi_pick_device(MPI_COMM_WORLD, NULL));
    int size, provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(cm_init());
    for (int i = 2; i < count; i++) {
        if (!is_possible(arguments[i]))
            continue;
        if (strcmp(arguments[1], "long") != 0)
            run_way(arguments[i], size, (int)strtol(arguments[1], NULL, 10), (uint64_t)i);
        else if (join(arguments[i], 1, 0, true))
            long_message(&current);
    }
    if (size >= 4 && join("auto", 4, 0, false))
        refusals(&current);
    finalize_under_a_halo(size);
    return 0;
}
