// The kernels that run a table. kernels.cu includes this.
#include "geometry/tile.h"

template <size_t count>
struct slot_array {
    char *slots[count];
};

// Kept apart, so that its registers are not the usual case's.
static __device__ __noinline__ void do_wide_share(const cm_job *job, char *const *slots,
                                                  cm_share share)
{
    cm_do_wide_share(job, slots, share);
}

// A block fetches its job in one go, since the table may lie across the bus. Only a job with very
// many terms is read where it is.
static __device__ __forceinline__ void do_tiles(const cm_table_launch &launch, char *const *slots)
{
    __shared__ uint64_t near_job[CM_NEAR_JOB / sizeof(uint64_t)];
    if (launch.far_slots)
        slots = launch.far_slots;
    for (size_t number = blockIdx.x; number < launch.tile_count; number += gridDim.x) {
        __shared__ cm_tile near_tile;
        if (threadIdx.x == 0)
            near_tile = launch.tiles[number];
        __syncthreads();
        cm_tile tile = near_tile;
        const uint64_t *words = (const uint64_t *)(launch.table + tile.job);
        if (threadIdx.x * sizeof *words < tile.job_size)
            near_job[threadIdx.x] = words[threadIdx.x];
        __syncthreads();

        const cm_job *job = (const cm_job *)near_job;
        if (job->form == CM_FORM_WIDE)
            do_wide_share((const cm_job *)words, slots, cm_share_of(tile, threadIdx.x));
        else
            cm_do_share(job, slots, cm_share_of(tile, threadIdx.x));
    }
}

KERNEL __launch_bounds__(CM_TILE_THREADS, 3)
    cm_table_few(ARGUMENT cm_table_launch launch, ARGUMENT slot_array<CM_FEW_SLOTS> near)
{
    do_tiles(launch, near.slots);
}

KERNEL __launch_bounds__(CM_TILE_THREADS, 3)
    cm_table_many(ARGUMENT cm_table_launch launch, ARGUMENT slot_array<CM_MANY_SLOTS> near)
{
    do_tiles(launch, near.slots);
}
