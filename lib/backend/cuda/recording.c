#include "backend/cuda/recording.h"

#include "backend/cuda/context.h"
#include "base/digest.h"
#include "base/heap.h"

#include <stdlib.h>

struct cm_graph {
    CUgraphExec handle;
    int device;
};

cm_status cm_cuda_begin_recording(const cm_queue *queue)
{
    return CM_CUDA_RELAXED(queue->device, cuStreamBeginCapture, queue->stream,
                           CU_STREAM_CAPTURE_MODE_RELAXED);
}

static CUresult end_capture(CUstream stream, cm_graph *graph)
{
    CUgraph captured = NULL;
    CUresult result = cm_driver.cuStreamEndCapture(stream, &captured);
    if (result == CUDA_SUCCESS && graph)
        result = cm_driver.cuGraphInstantiateWithFlags(&graph->handle, captured, 0);
    if (captured)
        cm_driver.cuGraphDestroy(captured);
    return result;
}

cm_status cm_cuda_end_recording(const cm_queue *queue, cm_graph **out)
{
    cm_graph *graph = out ? cm_allocate_zeroed(sizeof *graph) : NULL;
    CUresult result = CM_IN_CONTEXT(queue->device, CM_RELAXED(end_capture(queue->stream, graph)));
    if (result != CUDA_SUCCESS) {
        free(graph);
        return cm_driver_failure(result, queue->device, "making a graph");
    }
    if (graph) {
        graph->device = queue->device;
        *out = graph;
    }
    return out && !graph ? CM_ERROR_HOST_MEMORY : CM_OK;
}

static CUresult describe(CUstream stream, CUgraph *graph, const CUgraphNode **leaves, size_t *count)
{
    CUstreamCaptureStatus capture;
    CM_DRIVER_TRY(
        cm_driver.cuStreamGetCaptureInfo(stream, &capture, NULL, graph, leaves, NULL, count));
    return capture == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CUDA_SUCCESS
                                                      : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static CUresult list_nodes(CUstream stream, CUgraphNode *nodes, size_t *count)
{
    CUgraph graph;
    CM_DRIVER_TRY(describe(stream, &graph, NULL, NULL));
    return cm_driver.cuGraphGetNodes(graph, nodes, count);
}

#define ASK_CAPTURE(queue, call)                                                                   \
    cm_driver_status(CM_IN_CONTEXT((queue)->device, call), (queue)->device, "reading a capture")

cm_status cm_cuda_count_nodes(const cm_queue *queue, size_t *count)
{
    return ASK_CAPTURE(queue, list_nodes(queue->stream, NULL, count));
}

cm_status cm_cuda_get_leaves(const cm_queue *queue, cm_node *const **leaves, size_t *count)
{
    const CUgraphNode *nodes = NULL;
    CM_TRY(ASK_CAPTURE(queue, describe(queue->stream, NULL, &nodes, count)));
    *leaves = (cm_node *const *)nodes;
    return CM_OK;
}

cm_status cm_cuda_set_leaves(const cm_queue *queue, cm_node **leaves, size_t count, bool adds)
{
    if (adds && count == 0)
        return CM_OK;
    return CM_CUDA(queue->device, cuStreamUpdateCaptureDependencies, queue->stream,
                   count ? (CUgraphNode *)leaves : NULL, NULL, count,
                   adds ? CU_STREAM_ADD_CAPTURE_DEPENDENCIES : CU_STREAM_SET_CAPTURE_DEPENDENCIES);
}

#define DIGEST(digest, value) cm_digest(digest, &(value), sizeof(__typeof__(value)))

/* The driver does not tell the number of parameters, other than by refusing the next. */
static CUresult digest_kernel(CUgraphNode node, uint64_t *digest)
{
    CUDA_KERNEL_NODE_PARAMS_v2 kernel = {0};
    CM_DRIVER_TRY(cm_driver.cuGraphKernelNodeGetParams(node, &kernel));
    const uintptr_t launch[] = {(uintptr_t)kernel.func, kernel.gridDimX,      kernel.gridDimY,
                                kernel.gridDimZ,        kernel.blockDimX,     kernel.blockDimY,
                                kernel.blockDimZ,       kernel.sharedMemBytes};
    DIGEST(digest, launch);
    for (size_t i = 0, offset, size; kernel.kernelParams; i++) {
        if ((kernel.func
                 ? cm_driver.cuFuncGetParamInfo(kernel.func, i, &offset, &size)
                 : cm_driver.cuKernelGetParamInfo(kernel.kern, i, &offset, &size)) != CUDA_SUCCESS)
            break;
        cm_digest(digest, kernel.kernelParams[i], size);
    }
    return CUDA_SUCCESS;
}

static CUresult digest_node(CUgraphNode node, uint64_t *digest)
{
    CUgraphNodeType type;
    CM_DRIVER_TRY(cm_driver.cuGraphNodeGetType(node, &type));
    DIGEST(digest, type);
    if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS fill;
        CM_DRIVER_TRY(cm_driver.cuGraphMemsetNodeGetParams(node, &fill));
        const uint64_t work[] = {fill.dst, fill.value, fill.width, fill.height};
        DIGEST(digest, work);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
        CUDA_MEMCPY3D copy;
        CM_DRIVER_TRY(cm_driver.cuGraphMemcpyNodeGetParams(node, &copy));
        const uint64_t work[] = {copy.srcDevice, copy.dstDevice, copy.WidthInBytes, copy.Height};
        DIGEST(digest, work);
    }
    return type == CU_GRAPH_NODE_TYPE_KERNEL ? digest_kernel(node, digest) : CUDA_SUCCESS;
}

static CUresult digest_from(CUstream stream, CUgraphNode *nodes, size_t first, size_t count,
                            uint64_t *digest)
{
    CM_DRIVER_TRY(list_nodes(stream, nodes, &count));
    for (size_t i = first; i < count; i++)
        CM_DRIVER_TRY(digest_node(nodes[i], digest));
    return CUDA_SUCCESS;
}

cm_status cm_cuda_digest_nodes(const cm_queue *queue, size_t first, uint64_t *digest)
{
    size_t count = 0;
    CM_TRY(cm_cuda_count_nodes(queue, &count));
    if (first >= count)
        return CM_OK;
    CUgraphNode *nodes = cm_reallocate(NULL, count * sizeof(CUgraphNode));
    cm_status status =
        nodes ? ASK_CAPTURE(queue, digest_from(queue->stream, nodes, first, count, digest))
              : CM_ERROR_HOST_MEMORY;
    free(nodes);
    return status;
}

cm_status cm_cuda_launch_graph(const cm_queue *queue, cm_graph *graph)
{
    return CM_CUDA_RELAXED(queue->device, cuGraphLaunch, graph->handle, queue->stream);
}

void cm_cuda_destroy_graph(cm_graph *graph)
{
    CM_CUDA_DISPOSE(graph->device, cuGraphExecDestroy, graph->handle);
    free(graph);
}

bool cm_cuda_follows_legacy(const cm_queue *queue)
{
    unsigned flags = 0;
    return cm_stream_is_default(queue->stream) ||
           (CM_IN_CONTEXT(queue->device, cm_driver.cuStreamGetFlags(queue->stream, &flags)) ==
                CUDA_SUCCESS &&
            !(flags & CU_STREAM_NON_BLOCKING));
}
