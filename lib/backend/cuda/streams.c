/* Streams and events. */
#include "backend/cuda/internal.h"
#include "base/heap.h"

#include <stdlib.h>

struct cm_event {
    cudaEvent_t handle;
    int device;
};

cm_status cm_cuda_create_stream(int device, cm_stream *out)
{
    return CM_CUDA(device, CM_CUDA_RELAXED, cudaStreamCreateWithFlags, out, cudaStreamNonBlocking);
}

cm_status cm_cuda_destroy_stream(cm_stream stream)
{
    return CM_CUDA(cm_cuda_any_device(), CM_CUDA_RELAXED, cudaStreamDestroy, stream);
}

enum {
    ASK_ID = 1,
    ASK_DEVICE = 2
};

/* Asking a capturing stream for its id or device would invalidate the capture. */
static cudaError_t describe_stream(cm_queue *queue, int questions)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    cudaError_t error = cudaStreamIsCapturing(queue->stream, &capture);
    queue->capturing = !error && capture != cudaStreamCaptureStatusNone;
    if (error || queue->capturing)
        return error;
    unsigned long long id = queue->id;
    if (questions & ASK_ID)
        error = cudaStreamGetId(queue->stream, &id);
    queue->id = id;
    return !error && questions & ASK_DEVICE ? cudaStreamGetDevice(queue->stream, &queue->device)
                                            : error;
}

static cm_status describe(cm_queue *queue, int questions)
{
    CM_TRY(CM_CUDA(questions & ASK_DEVICE ? cm_cuda_any_device() : queue->device, CM_CUDA_QUEUEING,
                   describe_stream, queue, questions));
    return queue->capturing ? cm_fail(CM_ERROR_CAPTURE, "the stream is capturing a graph") : CM_OK;
}

cm_status cm_cuda_identify(cm_stream stream, int device, cm_queue *out)
{
    *out = (cm_queue){.stream = stream, .device = device};
    bool elsewhere = cm_backend_devices > 1 && !cm_stream_is_default(stream);
    return describe(out, elsewhere ? ASK_ID | ASK_DEVICE : ASK_ID);
}

cm_status cm_cuda_confirm(const cm_queue *queue, bool *same)
{
    cm_queue now = *queue;
    CM_TRY(describe(&now, queue->stream == cudaStreamPerThread ? ASK_ID : 0));
    *same = now.id == queue->id;
    return CM_OK;
}

cm_status cm_cuda_synchronize(const cm_queue *queue)
{
    return CM_CUDA(queue->device, CM_CUDA_RELAXED, cudaStreamSynchronize, queue->stream);
}

cm_status cm_cuda_create_event(int device, cm_event **out)
{
    cm_event *event = cm_allocate_zeroed(sizeof *event);
    if (!event)
        return CM_ERROR_HOST_MEMORY;
    event->device = device;
    cm_status status = CM_CUDA(device, CM_CUDA_RELAXED, cudaEventCreateWithFlags, &event->handle,
                               cudaEventDisableTiming);
    if (status == CM_OK)
        *out = event;
    else
        free(event);
    return status;
}

void cm_cuda_destroy_event(cm_event *event)
{
    CM_CUDA(event->device, CM_CUDA_RELAXED, cudaEventDestroy, event->handle);
    free(event);
}

cm_status cm_cuda_record(const cm_queue *queue, cm_event *event)
{
    return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaEventRecord, event->handle, queue->stream);
}

cm_status cm_cuda_wait(const cm_queue *queue, cm_event *event)
{
    return CM_CUDA(queue->device, CM_CUDA_QUEUEING, cudaStreamWaitEvent, queue->stream,
                   event->handle, cudaEventWaitDefault);
}

cm_status cm_cuda_synchronize_event(cm_event *event)
{
    return CM_CUDA(event->device, CM_CUDA_RELAXED, cudaEventSynchronize, event->handle);
}

static cudaError_t query_event(cudaEvent_t event, bool *done)
{
    cudaError_t error = cudaEventQuery(event);
    *done = error == cudaSuccess;
    return error == cudaErrorNotReady ? cudaSuccess : error;
}

cm_status cm_cuda_query(cm_event *event, bool *done)
{
    return CM_CUDA(event->device, CM_CUDA_RELAXED, query_event, event->handle, done);
}
