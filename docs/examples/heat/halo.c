#include "halo.h"

#include <mpi.h>

static void make_plans(struct halo *halo, const struct block *block, cm_buffer *field)
{
    cm_copy packs[FACES], unpacks[FACES];
    for (int i = 0; i < halo->count; i++) {
        const struct link *link = &halo->links[i];
        cm_region message = cm_range(link->offset, link->size);
        cm_region edge = block_region(block, layer_inside(block->owned, link->face));
        cm_region ghost = block_region(block, layer_outside(block->owned, link->face));
        cm_copy pack = {.target = halo->outgoing,
                        .target_region = message,
                        .source = field,
                        .source_region = edge};
        cm_copy unpack = {.target = field,
                          .target_region = ghost,
                          .source = halo->incoming,
                          .source_region = message};
        packs[i] = pack;
        unpacks[i] = unpack;
    }
    CHECK(cm_plan_create(packs, halo->count, &halo->pack));
    CHECK(cm_plan_create(unpacks, halo->count, &halo->unpack));
}

struct halo halo_open(const struct block *block, cm_buffer *field, bool gpu_aware)
{
    struct halo halo = {.gpu_aware = gpu_aware};
    CHECK(cm_stream_create_non_blocking(CM_CURRENT_DEVICE, &halo.stream));

    size_t total = 0;
    for (int face = 0; face < FACES; face++) {
        if (block->neighbours[face] == MPI_PROC_NULL)
            continue;
        box edge = layer_inside(block->owned, face);
        size_t size = volume(edge.count) * sizeof(double);
        halo.links[halo.count++] = (struct link){face, block->neighbours[face], total, size};
        total += size;
    }

    /* A buffer that never gets its device side is pinned host memory, and copies land there. */
    cm_buffer_options options = {.name = "faces", .flags = gpu_aware ? 0 : CM_BUFFER_LAZY_DEVICE};
    CHECK(cm_buffer_create(total, &options, &halo.outgoing));
    CHECK(cm_buffer_create(total, &options, &halo.incoming));
    make_plans(&halo, block, field);
    return halo;
}

void halo_pack(const struct halo *halo)
{
    CHECK(cm_plan_run(halo->pack, halo->stream));
}

static cm_access open_for_mpi(const struct halo *halo, cm_buffer *faces, cm_intent intent)
{
    cm_access access;
    if (halo->gpu_aware) {
        CHECK(cm_buffer_acquire_device(faces, cm_all(), intent, halo->stream, &access));
        CHECK(cm_stream_synchronize(halo->stream)); /* MPI knows nothing of streams. */
    } else {
        CHECK(cm_buffer_acquire_host(faces, cm_all(), intent, &access));
    }
    return access;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it ignores the count of MPI_Waitall. */
void halo_exchange(const struct halo *halo)
{
    cm_access in = open_for_mpi(halo, halo->incoming, CM_OVERWRITE);
    cm_access out = open_for_mpi(halo, halo->outgoing, CM_READ);
    MPI_Request requests[2 * FACES];
    for (int i = 0; i < halo->count; i++) {
        const struct link *link = &halo->links[i];
        MPI_Irecv((char *)in.data + link->offset, (int)link->size, MPI_BYTE, link->rank,
                  link->face ^ 1, MPI_COMM_WORLD, &requests[2 * i]);
        MPI_Isend((char *)out.data + link->offset, (int)link->size, MPI_BYTE, link->rank,
                  link->face, MPI_COMM_WORLD, &requests[2 * i + 1]);
    }
    MPI_Waitall(2 * halo->count, requests, MPI_STATUSES_IGNORE);
    CHECK(cm_release(&out));
    CHECK(cm_release(&in));
    CHECK(cm_plan_run(halo->unpack, halo->stream));
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void halo_close(struct halo *halo)
{
    cm_plan_destroy(halo->pack);
    cm_plan_destroy(halo->unpack);
    cm_buffer_decref(halo->outgoing);
    cm_buffer_decref(halo->incoming);
    CHECK(cm_stream_destroy(halo->stream));
}
