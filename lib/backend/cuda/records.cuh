// The kernels that move the records of columns: part of kernels.cu. blockIdx.y is the column.
#include "backend/cuda/records.h"

// A block takes one stretch of the target, so that a nearly sorted list finds its sources in L1.
// The list and the target pass through the caches once, and are marked to leave them first. No
// branch depends on a load before all of a batch's loads are under way.
template <typename Unit, typename Index, bool is_one_unit>
static __device__ void select_stretch(const cm_record_moves &moves, const cm_column_move &column)
{
    constexpr int batch = is_one_unit && sizeof(Unit) < 16 ? CM_UNITS_OF_A_THREAD : 4;
    const cm_index_list &list = moves.pairing.list;
    const size_t width = is_one_unit ? 1 : column.width, units = moves.rows * width;
#pragma unroll 1
    for (int done = 0; done < CM_UNITS_OF_A_THREAD; done += batch) {
        size_t first =
            ((size_t)blockIdx.x * CM_UNITS_OF_A_THREAD + done) * CM_RECORD_THREADS + threadIdx.x;
        if (first >= units)
            return;
        // Past the end, a thread reads its first unit again, and writes nothing.
        int left = (int)min(units - first, (size_t)batch * CM_RECORD_THREADS);
        auto position = [&](int i) {
            return first + (i * CM_RECORD_THREADS < left ? i * CM_RECORD_THREADS : 0);
        };
        size_t rows[batch];
        Index indices[batch];
        Unit values[batch] = {};
        unsigned skipped = 0;
#pragma unroll
        for (int i = 0; i < batch; i++)
            rows[i] = cm_column_row(position(i), width);
#pragma unroll
        for (int i = 0; i < batch; i++)
            indices[i] = __ldcs((const Index *)list.indices + rows[i]);
#pragma unroll
        for (int i = 0; i < batch; i++) {
            size_t record = (size_t)indices[i] - list.base;
            bool exists = i * CM_RECORD_THREADS < left, is_listed = record < list.limit;
            if (is_listed)
                values[i] = __ldg((const Unit *)column.source +
                                  cm_column_unit(position(i), width, rows[i], record));
            skipped += exists && !is_listed && position(i) == rows[i] * width;
        }
#pragma unroll
        for (int i = 0; i < batch; i++)
            if (i * CM_RECORD_THREADS < left)
                __stcs((Unit *)column.target + first + i * CM_RECORD_THREADS, values[i]);
        cm_column_note_skips(&moves, &column, skipped);
    }
}

template <typename Index, bool is_one_unit>
static __device__ void select_column(const cm_record_moves &moves)
{
    const cm_column_move &column = moves.columns[blockIdx.y];
    with_unit(column.unit, [&](auto unit) {
        select_stretch<decltype(unit), Index, is_one_unit>(moves, column);
    });
}

// Columns of plain numbers have a kernel of their own, which needs fewer registers.
KERNEL cm_select_numbers(ARGUMENT cm_record_moves moves)
{
    if (moves.pairing.list.size == 4)
        select_column<int32_t, true>(moves);
    else
        select_column<int64_t, true>(moves);
}

KERNEL cm_select_records(ARGUMENT cm_record_moves moves)
{
    if (moves.pairing.list.size == 4)
        select_column<int32_t, false>(moves);
    else
        select_column<int64_t, false>(moves);
}

KERNEL cm_copy_columns(ARGUMENT cm_record_moves moves)
{
    const cm_column_move &column = moves.columns[blockIdx.y];
    with_unit(column.unit, [&](auto unit) {
        using Unit = decltype(unit);
        for (size_t position = thread_number(); position < column.width; position += thread_count())
            ((Unit *)column.target)[position] = ((const Unit *)column.source)[position];
    });
}

KERNEL cm_fill_holes(ARGUMENT cm_record_moves moves)
{
    const cm_column_move &column = moves.columns[blockIdx.y];
    const cm_pairing &pairing = moves.pairing;
    size_t width = column.width, units = *pairing.pairs * width;
    with_unit(column.unit, [&](auto unit) {
        auto *data = (decltype(unit) *)column.target;
        for (size_t position = thread_number(); position < units; position += thread_count()) {
            size_t row = cm_column_row(position, width);
            data[cm_column_unit(position, width, row, pairing.holes[row])] =
                data[cm_column_unit(position, width, row, pairing.survivors[row])];
        }
    });
    if (thread_number() == 0)
        cm_column_note_pairing(&moves, &column);
}

KERNEL cm_mark_records(ARGUMENT cm_pairing pairing)
{
    for (size_t row = thread_number(); row < pairing.rows; row += thread_count())
        cm_pairing_mark(&pairing, row);
}

// The sum over the block's earlier threads. `total` gets the sum over all.
static __device__ size_t sum_before(size_t value, size_t *total)
{
    constexpr unsigned warp_size = 32, warps = CM_RECORD_THREADS / warp_size;
    __shared__ size_t of_warp[warps];
    unsigned lane = threadIdx.x % warp_size, warp = threadIdx.x / warp_size;
    size_t sum = value;
    for (unsigned distance = 1; distance < warp_size; distance *= 2) {
        size_t earlier = __shfl_up_sync(~0U, sum, distance);
        sum += lane >= distance ? earlier : 0;
    }
    __syncthreads();
    if (lane == warp_size - 1)
        of_warp[warp] = sum;
    __syncthreads();
    *total = 0;
    for (unsigned i = 0; i < warps; i++) {
        *total += of_warp[i];
        sum += i < warp ? of_warp[i] : 0;
    }
    return sum - value;
}

// A block for each tile.
KERNEL cm_pair_records(ARGUMENT cm_pairing pairing)
{
    if (pairing.tiles == 1) {
        for (size_t i = threadIdx.x; i < pairing.zeroed_words; i += CM_RECORD_THREADS)
            pairing.pairs[i] = 0;
        __syncthreads();
        for (size_t row = threadIdx.x; row < pairing.rows; row += CM_RECORD_THREADS)
            cm_pairing_mark(&pairing, row);
        __syncthreads();
    }
    cm_ranks done = {0, 0};
    if (blockIdx.x > 0) {
        cm_ranks share = {0, 0};
        for (size_t tile = threadIdx.x; tile < blockIdx.x; tile += CM_RECORD_THREADS) {
            cm_ranks count = cm_pairing_count_tile(&pairing, tile);
            share = {share.holes + count.holes, share.survivors + count.survivors};
        }
        sum_before(share.holes, &done.holes);
        sum_before(share.survivors, &done.survivors);
    }

    // Tiles but the last are whole rounds long. A round's two counts share one sum.
    size_t start = blockIdx.x * pairing.tile_rows;
    for (size_t round = start; round < start + pairing.tile_rows; round += CM_RECORD_THREADS) {
        size_t row = round + threadIdx.x, total;
        cm_ranks own = cm_pairing_count_row(&pairing, row);
        size_t before = sum_before(own.holes << 32 | own.survivors, &total);
        cm_pairing_place(&pairing, row, own,
                         {done.holes + (before >> 32), done.survivors + (uint32_t)before});
        done = {done.holes + (total >> 32), done.survivors + (uint32_t)total};
    }
}
