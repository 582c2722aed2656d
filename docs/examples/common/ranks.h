/* What the MPI examples share. */
#ifndef RANKS_H
#define RANKS_H

#include "example.h"

#include <mpi.h>

/* The library has threads of its own, but they never call MPI. */
static inline void start_ranks(int *rank, int *ranks)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    EXPECT(provided >= MPI_THREAD_FUNNELED);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

#endif
