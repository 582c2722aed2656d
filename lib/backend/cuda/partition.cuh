// The kernel that lists records by their keys: part of kernels.cu. A warp takes a tile, or a group.

namespace partitioning
{

constexpr unsigned warp_size = 32, all_lanes = ~0U;
constexpr int batch = 16; // loads that are under way together

static __device__ unsigned lane()
{
    return threadIdx.x % warp_size;
}

// Gives `total` plus the values of the earlier lanes, and adds all values to `total`.
static __device__ uint32_t sum_before(uint32_t value, uint32_t &total)
{
    uint32_t sum = value;
    for (unsigned distance = 1; distance < warp_size; distance *= 2) {
        uint32_t earlier = __shfl_up_sync(all_lanes, sum, distance);
        sum += lane() >= distance ? earlier : 0;
    }
    sum += total;
    total = __shfl_sync(all_lanes, sum, warp_size - 1);
    return sum - value;
}

static __device__ unsigned count_earlier(unsigned lanes)
{
    return __popc(lanes & ((1U << lane()) - 1));
}

// Of the lanes with one group, the first moves the cursor for all.
static __device__ void take(const cm_partition &partition, uint32_t tile, uint32_t record,
                            unsigned lanes, bool lists)
{
    uint32_t group = cm_partition_group(&partition, partition.keys[record]), place = 0;
    unsigned peers = __match_any_sync(lanes, group), first = __ffs(peers) - 1;
    if (lane() == first)
        place = atomicAdd(cm_partition_cursor(&partition, group, tile), __popc(peers));
    if (lists)
        partition.list[__shfl_sync(lanes, place, first) + count_earlier(peers)] = (int32_t)record;
}

// Most keys are usually ignored, so a batch's others are compacted before a warp takes them.
static __device__ void walk(const cm_partition &partition, uint32_t tile, bool lists)
{
    __shared__ uint16_t offsets_of_warp[CM_TILES_OF_ONE_LAUNCH][batch * warp_size];
    uint16_t *offsets = offsets_of_warp[threadIdx.x / warp_size];
    uint32_t end = cm_partition_tile_end(&partition, tile);
    for (uint32_t start = tile * partition.tile_records; start < end; start += batch * warp_size) {
        uint32_t first = start + lane(), count = 0;
        int32_t keys[batch];
#pragma unroll
        for (int i = 0; i < batch; i++)
            keys[i] = first + i * warp_size < end ? partition.keys[first + i * warp_size]
                                                  : partition.ignored;
        __syncwarp(); // other lanes have read the offsets
#pragma unroll
        for (int i = 0; i < batch; i++) {
            unsigned lanes = __ballot_sync(all_lanes, keys[i] != partition.ignored);
            if (keys[i] != partition.ignored)
                offsets[count + count_earlier(lanes)] = (uint16_t)(i * warp_size + lane());
            count += __popc(lanes);
        }
        for (uint32_t done = 0; done < count; done += warp_size) {
            __syncwarp(); // other lanes have written the offsets and the cursors
            unsigned lanes = __ballot_sync(all_lanes, done + lane() < count);
            if (done + lane() < count)
                take(partition, tile, start + offsets[done + lane()], lanes, lists);
        }
    }
}

static __device__ void count_tile(const cm_partition &partition, uint32_t tile)
{
    for (uint32_t group = lane(); group < partition.groups; group += warp_size)
        *cm_partition_cursor(&partition, group, tile) = 0;
    walk(partition, tile, false);
}

static __device__ void sum_group(const cm_partition &partition, uint32_t group)
{
    uint32_t *cursors = cm_partition_cursor(&partition, group, 0), total = 0;
    for (uint32_t start = 0; start < partition.tiles; start += batch * warp_size) {
        uint32_t first = start + lane(), counts[batch];
#pragma unroll
        for (int i = 0; i < batch; i++)
            counts[i] =
                first + i * warp_size < partition.tiles ? cursors[first + i * warp_size] : 0;
#pragma unroll
        for (int i = 0; i < batch; i++) {
            uint32_t before = sum_before(counts[i], total);
            if (first + i * warp_size < partition.tiles)
                cursors[first + i * warp_size] = before;
        }
    }
    if (lane() == 0)
        partition.sizes[group] = partition.host_sizes[group] = total;
}

static __device__ void list_tile(const cm_partition &partition, uint32_t tile)
{
    for (uint32_t start = 0, total = 0; start < partition.groups; start += warp_size) {
        uint32_t group = start + lane();
        uint32_t before = sum_before(group < partition.groups ? partition.sizes[group] : 0, total);
        if (group < partition.groups)
            *cm_partition_cursor(&partition, group, tile) += before;
    }
    walk(partition, tile, true);
}

} // namespace partitioning

// Several phases at once need a grid of one block.
KERNEL __launch_bounds__(CM_TILES_OF_ONE_LAUNCH * 32)
    cm_partition_keys(ARGUMENT cm_partition partition, unsigned phases)
{
    using namespace partitioning;
    uint32_t warp = thread_number() / warp_size, warps = thread_count() / warp_size;
    if (phases & CM_PARTITION_COUNT && warp < partition.tiles)
        count_tile(partition, warp);
    __syncthreads();
    if (phases & CM_PARTITION_SUM)
        for (uint32_t group = warp; group < partition.groups; group += warps)
            sum_group(partition, group);
    __syncthreads();
    if (phases & CM_PARTITION_LIST && warp < partition.tiles)
        list_tile(partition, warp);
}
