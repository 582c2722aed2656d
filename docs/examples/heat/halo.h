/* Fills a block's ghost cells from its neighbours. */
#ifndef HALO_H
#define HALO_H

#include "block.h"

struct link {
    int face, rank;
    size_t offset, size; /* The face's place in `outgoing`, and in `incoming`. */
};

struct halo {
    struct link links[FACES];
    int count;
    cm_buffer *outgoing, *incoming;
    cm_plan *pack, *unpack;
    bool gpu_aware; /* Hand MPI device pointers. */
    cm_stream stream;
};

struct halo halo_open(const struct block *block, cm_buffer *field, bool gpu_aware);

/* Queues the copy out of the field, and returns. */
void halo_pack(const struct halo *halo);

/* Trades the faces, and queues the copy into the field. */
void halo_exchange(const struct halo *halo);

void halo_close(struct halo *halo);

#endif
