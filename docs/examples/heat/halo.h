/* Fills a block's ghost cells from its neighbours. */
#ifndef HALO_H
#define HALO_H

#include "block.h"

struct link {
    int face, rank;
    cm_region edge, ghost; /* What the neighbour needs from the field, and what it supplies. */
    cm_buffer *outgoing, *incoming;
};

struct halo {
    struct link links[FACES];
    int count;
    bool gpu_aware; /* Hand MPI device pointers. */
    cm_stream stream;
};

struct halo halo_open(const struct block *block, bool gpu_aware);

/* Queues the copies out of `field`, and returns. */
void halo_pack(const struct halo *halo, cm_buffer *field);

/* Trades the faces, and queues the copies into `field`. */
void halo_exchange(const struct halo *halo, cm_buffer *field);

void halo_close(struct halo *halo);

#endif
