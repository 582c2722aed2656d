/* Copies, and launches of the kernels in kernels.cu. */
#include "backend/cuda/internal.h"
#include "backend/cuda/library.h"

#include <string.h>

enum {
    BLOCK = 256,
    BLOCKS_PER_PROCESSOR = 8,
    VECTOR = 16,
    BUS_BLOCKS = 48
};

cm_status cm_cuda_copy(const cm_queue *queue, void *target, const void *source, size_t size)
{
    return CM_CUDA(queue->device, cuMemcpyAsync, (CUdeviceptr)target, (CUdeviceptr)source, size,
                   queue->stream);
}

static CUresult copy_batch(CUstream stream, char *target, const char *source,
                           const cm_piece *pieces, size_t count)
{
    CUdeviceptr targets[CM_SEVERAL], sources[CM_SEVERAL];
    size_t sizes[CM_SEVERAL];
    for (size_t i = 0; i < count; i++) {
        targets[i] = (CUdeviceptr)(target + pieces[i].target);
        sources[i] = (CUdeviceptr)(source + pieces[i].source);
        sizes[i] = pieces[i].size;
    }
    CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return cm_driver.copy_batch(targets, sources, sizes, count, &in_order, &(size_t){0}, 1, stream);
}

cm_status cm_cuda_copy_several(const cm_queue *queue, char *target, const char *source,
                               const cm_piece *pieces, size_t count)
{
    /* A batch refuses the legacy stream. */
    if (cm_driver.copy_batch && !cm_stream_is_default(queue->stream))
        return cm_driver_status(
            CM_IN_CONTEXT(queue->device, copy_batch(queue->stream, target, source, pieces, count)),
            queue->device, "cuMemcpyBatchAsync");
    for (const cm_piece *piece = pieces; piece < pieces + count; piece++)
        CM_TRY(cm_cuda_copy(queue, target + piece->target, source + piece->source, piece->size));
    return CM_OK;
}

cm_status cm_cuda_copy_rect(const cm_queue *queue, char *target, const cm_grid *target_grid,
                            const char *source, const cm_grid *source_grid)
{
    CUDA_MEMCPY2D rect = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = (CUdeviceptr)(source + source_grid->offset),
                          .srcPitch = source_grid->row_pitch,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = (CUdeviceptr)(target + target_grid->offset),
                          .dstPitch = target_grid->row_pitch,
                          .WidthInBytes = target_grid->width,
                          .Height = target_grid->rows};
    return CM_CUDA(queue->device, cuMemcpy2DAsync, &rect, queue->stream);
}

static cm_status launch(const cm_queue *queue, int kernel, size_t blocks, const void **arguments)
{
    return CM_CUDA(queue->device, cuLaunchKernel, (CUfunction)cm_cuda_kernels[kernel],
                   (unsigned)blocks, 1, 1, BLOCK, 1, 1, 0, queue->stream, (void **)arguments, NULL);
}

/* A thread for each unit, up to what the device runs at once. A few blocks keep the bus busy, and
 * more would only take the device from the caller's kernels. */
static size_t blocks_for(const cm_queue *queue, size_t size, size_t unit, bool crosses_bus)
{
    size_t most = crosses_bus ? BUS_BLOCKS * cm_divide_up(8, unit)
                              : (size_t)cm_cuda_processors[queue->device] * BLOCKS_PER_PROCESSOR;
    return cm_min(cm_divide_up(size / unit, BLOCK), most);
}

/* The largest unit, up to `unit`, that keeps all accesses aligned and within their rows. */
static size_t narrow_unit(size_t unit, const cm_operand *operand, cm_span window)
{
    const cm_grid *grid = &operand->shape.grid;
    size_t width = cm_shape_is_dense(&operand->shape) ? 0 : grid->width;
    size_t bits = unit | ((uintptr_t)operand->place.mapped + grid->offset) | width |
                  grid->row_pitch | grid->slice_pitch | window.start | window.end;
    return bits & -bits;
}

cm_status cm_cuda_gather(const cm_queue *queue, const cm_operand *target, const cm_operand *source,
                         cm_span window)
{
    size_t unit = narrow_unit(narrow_unit(VECTOR, target, window), source, window);
    bool crosses_bus = cm_place_is_host(&target->place) || cm_place_is_host(&source->place);
    return launch(queue, CM_KERNEL_GATHER,
                  blocks_for(queue, cm_span_size(window), unit, crosses_bus),
                  (const void *[]){target, source, &window, &unit});
}

cm_status cm_cuda_fill(const cm_queue *queue, const cm_operand *target, const cm_pattern *pattern,
                       cm_span window)
{
    size_t size = cm_span_size(window);
    if (!cm_shape_is_dense(&target->shape)) {
        size_t unit = narrow_unit(VECTOR, target, window);
        return launch(queue, CM_KERNEL_FILL_SPARSE,
                      blocks_for(queue, size, unit, cm_place_is_host(&target->place)),
                      (const void *[]){target, pattern, &window, &unit});
    }

    char *start = target->place.mapped + (target->shape.grid.offset + window.start);
    if (pattern->size == 1 && !cm_place_is_host(&target->place))
        return CM_CUDA(queue->device, cuMemsetD8Async, (CUdeviceptr)start, pattern->bytes[0], size,
                       queue->stream);
    /* Short blocks write fastest, as long as they pay for setting up their table. */
    unsigned period = (unsigned)(pattern->size >> __builtin_ctzl(pattern->size | VECTOR));
    unsigned stores = 2 + period / 4;
    return launch(queue, CM_KERNEL_FILL_DENSE, cm_divide_up(size, (size_t)VECTOR * BLOCK * stores),
                  (const void *[]){&start, pattern, &window, &period, &stores});
}

cm_status cm_cuda_copy_pieces(const cm_queue *queue, const cm_pieces *pieces)
{
    size_t lanes = 1;
    while (lanes < BLOCK && lanes * VECTOR * pieces->count < pieces->bytes)
        lanes *= 2;
    return launch(queue, CM_KERNEL_COPY_PIECES, cm_divide_up(pieces->count * lanes, BLOCK),
                  (const void *[]){pieces, &lanes});
}

/* Each comparison gets as many blocks as the largest needs. */
cm_status cm_cuda_compare(const cm_queue *queue, const cm_comparisons *comparisons)
{
    _Static_assert(sizeof *comparisons <= 4096, "the arguments of a kernel have a limit");
    size_t largest = sizeof(cm_any_word);
    for (size_t i = 0; i < comparisons->count; i++)
        largest = cm_max(largest, cm_span_size(comparisons->items[i].span));
    return launch(queue, CM_KERNEL_COMPARE,
                  comparisons->count * blocks_for(queue, largest, sizeof(cm_any_word), false),
                  (const void *[]){comparisons});
}

cm_status cm_cuda_delay(const cm_queue *queue, size_t microseconds)
{
    return launch(queue, CM_KERNEL_DELAY, 1, (const void *[]){&microseconds});
}

cm_status cm_cuda_run_table(const cm_queue *queue, const cm_table_launch *table, char *const *slots,
                            size_t slot_count, bool crosses_bus)
{
    _Static_assert((int)BLOCK == CM_TILE_THREADS, "a block does a tile");
    char *near[CM_MANY_SLOTS]; /* the driver reads as many as the kernel takes */
    memcpy(near, slots, slot_count * sizeof *slots);
    size_t most = crosses_bus ? (size_t)cm_cuda_processors[queue->device] : INT32_MAX;
    return launch(queue, slot_count <= CM_FEW_SLOTS ? CM_KERNEL_TABLE_FEW : CM_KERNEL_TABLE_MANY,
                  cm_min(table->tile_count, most), (const void *[]){table, near});
}
