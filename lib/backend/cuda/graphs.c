/* Tying a lifetime to a graph that is being captured. */
#include "backend/cuda/internal.h"
#include "base/heap.h"

#include <stdlib.h>

/* A user object cannot end without its destructor, so a failure takes `release` away first. */
typedef struct hold {
    void (*release)(void *);
    void *argument;
} hold;

static void end_hold(void *pointer)
{
    hold *held = pointer;
    if (held->release)
        held->release(held->argument);
    free(held);
}

static CUresult give_to_graph(CUstream stream, hold **held)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = NULL;
    CM_DRIVER_TRY(
        cm_driver.cuStreamGetCaptureInfo(stream, &capture, NULL, &graph, NULL, NULL, NULL));
    if (capture != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;

    CUuserObject object;
    CM_DRIVER_TRY(cm_driver.cuUserObjectCreate(&object, *held, end_hold, 1,
                                               CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    CUresult result =
        cm_driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (result != CUDA_SUCCESS) {
        (*held)->release = NULL;
        cm_driver.cuUserObjectRelease(object, 1);
    }
    *held = NULL; /* the object's to free */
    return result;
}

cm_status cm_cuda_hold_for_graph(cm_stream capturing, int device, void (*release)(void *),
                                 void *argument)
{
    hold *held = cm_allocate_zeroed(sizeof *held);
    if (!held)
        return CM_ERROR_HOST_MEMORY;
    *held = (hold){release, argument};
    CUresult result = CM_IN_CONTEXT(device, CM_RELAXED(give_to_graph(capturing, &held)));
    free(held);
    if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        return cm_fail(CM_ERROR_CAPTURE, "the stream's capture has ended or was invalidated");
    return cm_driver_status(result, device, "tying memory to a graph");
}
