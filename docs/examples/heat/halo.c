#include "halo.h"

#include <mpi.h>

struct halo halo_open(const struct block *block, bool gpu_aware)
{
    struct halo halo = {.gpu_aware = gpu_aware};
    CHECK(cm_stream_create(CM_CURRENT_DEVICE, &halo.stream));

    /* A buffer that never gets its device side is pinned host memory, and copies land there. */
    cm_buffer_options options = {.name = "face", .flags = gpu_aware ? 0 : CM_BUFFER_LAZY_DEVICE};
    for (int face = 0; face < FACES; face++) {
        if (block->neighbours[face] == MPI_PROC_NULL)
            continue;
        box edge = layer_inside(block->owned, face), ghost = layer_outside(block->owned, face);
        struct link *link = &halo.links[halo.count++];
        *link = (struct link){.face = face,
                              .rank = block->neighbours[face],
                              .edge = block_region(block, edge),
                              .ghost = block_region(block, ghost)};
        CHECK(cm_buffer_create(volume(edge.count) * sizeof(double), &options, &link->outgoing));
        CHECK(cm_buffer_create(volume(edge.count) * sizeof(double), &options, &link->incoming));
    }
    return halo;
}

void halo_pack(const struct halo *halo, cm_buffer *field)
{
    for (const struct link *link = halo->links; link < halo->links + halo->count; link++)
        CHECK(cm_buffer_copy(link->outgoing, cm_all(), field, link->edge, halo->stream));
}

static void open_for_mpi(const struct halo *halo, cm_buffer *face, cm_intent intent, cm_access *out)
{
    if (halo->gpu_aware) {
        CHECK(cm_buffer_acquire_device(face, cm_all(), intent, halo->stream, out));
        CHECK(cm_stream_synchronize(halo->stream)); /* MPI knows nothing of streams. */
    } else {
        CHECK(cm_buffer_acquire_host(face, cm_all(), intent, out));
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it expects waits before a failure exits. */
void halo_exchange(const struct halo *halo, cm_buffer *field)
{
    cm_access in[FACES], out[FACES];
    MPI_Request receives[FACES], sends[FACES];
    for (int i = 0; i < halo->count; i++) {
        const struct link *link = &halo->links[i];
        open_for_mpi(halo, link->incoming, CM_OVERWRITE, &in[i]);
        MPI_Irecv(in[i].data, (int)in[i].size, MPI_BYTE, link->rank, link->face ^ 1, MPI_COMM_WORLD,
                  &receives[i]);
        open_for_mpi(halo, link->outgoing, CM_READ, &out[i]);
        MPI_Isend(out[i].data, (int)out[i].size, MPI_BYTE, link->rank, link->face, MPI_COMM_WORLD,
                  &sends[i]);
    }
    for (int i = 0; i < halo->count; i++) {
        const struct link *link = &halo->links[i];
        MPI_Wait(&receives[i], MPI_STATUS_IGNORE);
        CHECK(cm_release(&in[i]));
        CHECK(cm_buffer_copy(field, link->ghost, link->incoming, cm_all(), halo->stream));
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        CHECK(cm_release(&out[i]));
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void halo_close(struct halo *halo)
{
    for (int i = 0; i < halo->count; i++) {
        cm_buffer_decref(halo->links[i].outgoing);
        cm_buffer_decref(halo->links[i].incoming);
    }
    CHECK(cm_stream_destroy(halo->stream));
}
