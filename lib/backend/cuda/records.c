#include "backend/cuda/records.h"

#include "backend/cuda/internal.h"
#include "backend/cuda/library.h"

static cm_status launch(const cm_queue *queue, int kernel, size_t blocks, size_t columns,
                        const cm_cuda_parameter *parameters)
{
    return cm_cuda_run_kernel(queue, kernel, cm_min(blocks, INT32_MAX), columns, CM_RECORD_THREADS,
                              parameters);
}

cm_status cm_cuda_mark_records(const cm_queue *queue, const cm_pairing *pairing)
{
    return launch(queue, CM_KERNEL_MARK_RECORDS, cm_divide_up(pairing->rows, CM_RECORD_THREADS), 1,
                  CM_PARAMETERS(CM_PARAMETER(*pairing)));
}

cm_status cm_cuda_pair_records(const cm_queue *queue, const cm_pairing *pairing)
{
    return launch(queue, CM_KERNEL_PAIR_RECORDS, pairing->tiles, 1,
                  CM_PARAMETERS(CM_PARAMETER(*pairing)));
}

cm_status cm_cuda_move_records(const cm_queue *queue, const cm_record_moves *moves)
{
    _Static_assert(sizeof *moves <= 4096, "the arguments of a kernel have a limit");
    const cm_cuda_parameter *parameters = CM_PARAMETERS(CM_PARAMETER(*moves));
    size_t width = 0;
    for (size_t i = 0; i < moves->count; i++)
        width = cm_max(width, moves->columns[i].width);
    size_t blocks = cm_divide_up(moves->rows * width, CM_RECORD_THREADS);
    if (moves->job == CM_RECORDS_FILL_HOLES)
        return launch(queue, CM_KERNEL_FILL_HOLES, blocks, moves->count, parameters);
    if (moves->job == CM_RECORDS_COPY)
        return launch(queue, CM_KERNEL_COPY_COLUMNS, cm_divide_up(blocks, 2), moves->count,
                      parameters);
    return launch(queue, width == 1 ? CM_KERNEL_SELECT_NUMBERS : CM_KERNEL_SELECT_RECORDS,
                  cm_divide_up(blocks, CM_UNITS_OF_A_THREAD), moves->count, parameters);
}

cm_status cm_cuda_partition(const cm_queue *queue, const cm_partition *partition, unsigned phases)
{
    size_t warps = phases == CM_PARTITION_SUM ? partition->groups : partition->tiles;
    unsigned warps_of_a_block = phases == CM_PARTITION_ALL ? CM_TILES_OF_ONE_LAUNCH : 8;
    return cm_cuda_run_kernel(queue, CM_KERNEL_PARTITION, cm_divide_up(warps, warps_of_a_block), 1,
                              warps_of_a_block * 32,
                              CM_PARAMETERS(CM_PARAMETER(*partition), CM_PARAMETER(phases)));
}
