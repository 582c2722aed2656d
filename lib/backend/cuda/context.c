/* Start, devices, and the thread state that each CUDA call borrows and gives back. */
#include "backend/cuda/internal.h"
#include "backend/cuda/library.h"

#include <pthread.h>
#include <stdatomic.h>

struct cm_cuda_driver cm_cuda_driver;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(CUcontext) contexts[CM_MAX_DEVICES];
static size_t memory_sizes[CM_MAX_DEVICES];
static atomic_int last_opened = CM_NO_DEVICE;

static cm_status translate(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return CM_OK;
    cudaGetLastError(); /* a program that links the static library shares our cudart */
    cm_note_cause((int)error, "%s failed with %s (%s)", call, cudaGetErrorName(error),
                  cudaGetErrorString(error));
    switch (error) {
    case cudaErrorMemoryAllocation:
        return CM_ERROR_DEVICE_MEMORY;
    case cudaErrorNoDevice:
    case cudaErrorStubLibrary:
        return CM_ERROR_NO_DEVICE;
    case cudaErrorStreamCaptureImplicit:
        return CM_ERROR_CAPTURE;
    default:
        return CM_ERROR_DEVICE;
    }
}

static cm_status find_driver_function(const char *name, void *function)
{
    void **slot = function;
    cudaError_t error =
        cudaGetDriverEntryPointByVersion(name, slot, 12000, cudaEnableDefault, NULL);
    return translate(error || *slot ? error : cudaErrorSymbolNotFound, name);
}

cm_status cm_cuda_start(int *device_count)
{
    /* Without this, a missing driver would look like an old one. */
    int version = 0;
    CM_TRY(translate(cudaDriverGetVersion(&version), "cudaDriverGetVersion"));
    if (version == 0)
        return cm_fail(CM_ERROR_NO_DEVICE, "there is no CUDA driver");
    CM_TRY(translate(cudaGetDeviceCount(device_count), "cudaGetDeviceCount"));
    if (*device_count > CM_MAX_DEVICES)
        return cm_fail(CM_ERROR_UNSUPPORTED, "%d devices are visible; the limit is %d",
                       *device_count, CM_MAX_DEVICES);

    struct cm_cuda_driver *driver = &cm_cuda_driver;
    CM_TRY(find_driver_function("cuCtxGetCurrent", &driver->get_context));
    CM_TRY(find_driver_function("cuCtxSetCurrent", &driver->set_context));
    CM_TRY(
        find_driver_function("cuThreadExchangeStreamCaptureMode", &driver->exchange_capture_mode));
    CM_TRY(find_driver_function("cuPointerGetAttributes", &driver->describe_pointer));
    cm_cuda_start_tracing();
    return CM_OK;
}

void cm_cuda_stop(void)
{
    if (last_opened != CM_NO_DEVICE)
        CM_CUDA(last_opened, CM_CUDA_RELAXED, cm_cuda_unload_kernels, );
    for (int device = 0; device < CM_MAX_DEVICES; device++)
        contexts[device] = NULL;
    last_opened = CM_NO_DEVICE;
}

/* Kernels load now, because loading them at their first launch could wait for the whole device. */
static cudaError_t open_device(int device)
{
    CUcontext context = NULL;
    size_t unused;
    cudaError_t error = cudaSetDevice(device);
    if (!error)
        error = (cudaError_t)cm_cuda_driver.get_context(&context);
    if (!error)
        error = cudaMemGetInfo(&unused, &memory_sizes[device]);
    if (!error)
        error = cm_cuda_load_kernels(device);
    if (!error) {
        contexts[device] = context;
        last_opened = device;
    }
    return error;
}

cudaError_t cm_cuda_enter(int device, bool relaxed, cm_cuda_scope *scope)
{
    *scope = (cm_cuda_scope){.mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    cudaError_t error = (cudaError_t)cm_cuda_driver.get_context(&scope->context);
    if (error)
        return error;
    CUcontext wanted = contexts[device];
    scope->switched = !wanted || wanted != scope->context;
    if (relaxed || !wanted)
        scope->relaxed = cm_cuda_driver.exchange_capture_mode(&scope->mode) == CUDA_SUCCESS;
    if (!wanted) {
        pthread_mutex_lock(&opening);
        error = contexts[device] ? cudaSuccess : open_device(device);
        pthread_mutex_unlock(&opening);
    }
    if (!error && scope->switched)
        error = (cudaError_t)cm_cuda_driver.set_context(contexts[device]);
    return error;
}

cm_status cm_cuda_leave(const cm_cuda_scope *scope, cudaError_t error, const char *call)
{
    cm_status status = translate(error, call);
    CUstreamCaptureMode mode = scope->mode;
    if (scope->relaxed)
        cm_cuda_driver.exchange_capture_mode(&mode);
    if (scope->switched)
        cm_cuda_driver.set_context(scope->context);
    return status;
}

cm_status cm_cuda_current_device(int *device)
{
    CUcontext context = NULL;
    CM_TRY(translate((cudaError_t)cm_cuda_driver.get_context(&context), "cuCtxGetCurrent"));
    for (*device = 0; context && *device < cm_backend_devices; ++*device)
        if (contexts[*device] == context)
            return CM_OK;
    *device = 0; /* as the runtime assumes for a thread with no context */
    return context ? translate(cudaGetDevice(device), "cudaGetDevice") : CM_OK;
}

int cm_cuda_any_device(void)
{
    int device = last_opened;
    return device != CM_NO_DEVICE || cm_cuda_current_device(&device) == CM_OK ? device : 0;
}

static cudaError_t run(void (*function)(void *), void *argument)
{
    function(argument);
    return cudaSuccess;
}

cm_status cm_cuda_run_on_device(int device, void (*function)(void *), void *argument)
{
    return CM_CUDA(device, CM_CUDA_RELAXED, run, function, argument);
}

size_t cm_cuda_device_memory(int device)
{
    return memory_sizes[device];
}

static cudaError_t enable_peer_access(int device, int peer)
{
    int possible = 0;
    cudaError_t error = cudaDeviceCanAccessPeer(&possible, device, peer);
    if (!error)
        error = possible ? cudaDeviceEnablePeerAccess(peer, 0) : cudaErrorPeerAccessUnsupported;
    return error == cudaErrorPeerAccessAlreadyEnabled ? (cudaGetLastError(), cudaSuccess) : error;
}

bool cm_cuda_enable_peer(int device, int peer)
{
    return CM_CUDA(device, CM_CUDA_RELAXED, enable_peer_access, device, peer) == CM_OK;
}

cm_status cm_cuda_synchronize_device(int device)
{
    return contexts[device] ? CM_CUDA(device, CM_CUDA_RELAXED, cudaDeviceSynchronize, ) : CM_OK;
}
