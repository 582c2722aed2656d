/* Copies, and launches of the kernels in kernels.cu. */
#include "backend/cuda/internal.h"
#include "backend/cuda/library.h"

enum {
    BLOCK = 256,
    BLOCKS_PER_PROCESSOR = 8,
    VECTOR = 16,
    BUS_BLOCKS = 48
};

cm_status cm_cuda_copy(const cm_queue *queue, void *target, const void *source, size_t size)
{
    return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaMemcpyAsync, target, source, size,
                   cudaMemcpyDefault, queue->stream);
}

cm_status cm_cuda_copy_several(const cm_queue *queue, char *target, const char *source,
                               const cm_piece *pieces, size_t count)
{
    void *targets[CM_SEVERAL];
    const void *sources[CM_SEVERAL];
    size_t sizes[CM_SEVERAL];
    for (size_t i = 0; i < count; i++) {
        targets[i] = target + pieces[i].target;
        sources[i] = source + pieces[i].source;
        sizes[i] = pieces[i].size;
    }
#if CUDART_VERSION >= 13000 /* the call had other parameters before */
    struct cudaMemcpyAttributes in_order = {.srcAccessOrder = cudaMemcpySrcAccessOrderStream};
    if (!cm_stream_is_default(queue->stream)) /* a batch refuses the legacy stream */
        return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaMemcpyBatchAsync, targets, sources,
                       sizes, count, &in_order, &(size_t){0}, 1, queue->stream);
#endif
    for (size_t i = 0; i < count; i++)
        CM_TRY(cm_cuda_copy(queue, targets[i], sources[i], sizes[i]));
    return CM_OK;
}

cm_status cm_cuda_copy_rect(const cm_queue *queue, char *target, const cm_grid *target_grid,
                            const char *source, const cm_grid *source_grid)
{
    return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaMemcpy2DAsync, target + target_grid->offset,
                   target_grid->row_pitch, source + source_grid->offset, source_grid->row_pitch,
                   target_grid->width, target_grid->rows, cudaMemcpyDefault, queue->stream);
}

static cm_status launch(const cm_queue *queue, int kernel, size_t blocks, const void **arguments)
{
    dim3 grid = {(unsigned)blocks, 1, 1}, block = {BLOCK, 1, 1};
    return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaLaunchKernel, cm_cuda_kernels[kernel], grid,
                   block, (void **)arguments, 0, queue->stream);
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
        return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaMemsetAsync, start, pattern->bytes[0],
                       size, queue->stream);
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
