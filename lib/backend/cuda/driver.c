#include "backend/cuda/driver.h"

#include "backend/backend.h"
#include "base/settings.h"

#include <cuda_runtime_api.h>

struct cm_driver cm_driver;
static CUdevice handles[CM_MAX_DEVICES];

/* The runtime gives each of the driver's errors the same number. */
static cm_status explain(cudaError_t error, int device, const char *call)
{
    if (error == cudaSuccess)
        return CM_OK;
    const char *name = cudaGetErrorName(error);
    if (error == cudaErrorContextIsDestroyed && device != CM_NO_DEVICE)
        cm_note_cause((int)error,
                      "device %d was reset (%s); once all buffers are dropped, cm_shutdown() "
                      "starts afresh",
                      device, name);
    else if (error == cudaErrorCudartUnloading)
        cm_note_cause((int)error,
                      "CUDA has shut down, as the program is exiting (%s); call cm_init() before "
                      "registering an exit handler or making a static object that uses the device",
                      name);
    else if (error == cudaErrorNoDevice || error == cudaErrorStubLibrary)
        cm_note_cause((int)error, "CUDA sees no GPU (%s)" CM_NO_GPU_ADVICE, name);
    else
        cm_note_cause((int)error, "%s failed with %s (%s)", call, name, cudaGetErrorString(error));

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

cm_status cm_driver_failure(CUresult result, int device, const char *call)
{
    return explain((cudaError_t)result, device, call);
}

bool cm_driver_is_final(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return false;
    }
}

/* Asking for a version beyond the driver's would replace the program's pending error. */
static cudaError_t find(const char *name, int version, int driver_version, void **function)
{
    *function = NULL;
    if (version > driver_version)
        return cudaErrorInsufficientDriver;
    cudaError_t error = cudaGetDriverEntryPointByVersion(name, function, (unsigned)version,
                                                         cudaEnableLegacyStream, NULL);
    return error || *function ? error : cudaErrorSymbolNotFound;
}

static cm_status find_functions(int driver_version)
{
    static const struct wanted {
        const char *name;
        int version;
        void **function;
    } wanted[] = {
#define WANTED(name, version) {#name, version, (void **)&cm_driver.name},
        CM_DRIVER_FUNCTIONS(WANTED)
#undef WANTED
    };
    for (const struct wanted *one = wanted; one < wanted + sizeof wanted / sizeof *wanted; one++)
        CM_TRY(explain(find(one->name, one->version, driver_version, one->function), CM_NO_DEVICE,
                       one->name));
    find("cuMemcpyBatchAsync", 13000, driver_version, (void **)&cm_driver.copy_batch);
    return CM_OK;
}

cm_status cm_driver_start(int *device_count)
{
    /* Without this, a missing driver would look like an old one. */
    int version = 0;
    CM_TRY(explain(cudaDriverGetVersion(&version), CM_NO_DEVICE, "cudaDriverGetVersion"));
    if (version == 0)
        return cm_fail(CM_ERROR_NO_DEVICE, "there is no CUDA driver" CM_NO_GPU_ADVICE);
    /* This initialises the driver, so exit handlers registered from now on can use it. */
    CM_TRY(explain(cudaGetDeviceCount(device_count), CM_NO_DEVICE, "cudaGetDeviceCount"));
    if (*device_count > CM_MAX_DEVICES)
        return cm_fail(CM_ERROR_UNSUPPORTED, "%d devices are visible; the limit is %d",
                       *device_count, CM_MAX_DEVICES);

    CM_TRY(find_functions(version));
    for (int device = 0; device < *device_count; device++)
        CM_TRY(cm_driver_status(cm_driver.cuDeviceGet(&handles[device], device), device,
                                "cuDeviceGet"));
    return CM_OK;
}

CUdevice cm_driver_handle(int device)
{
    return handles[device];
}

int cm_driver_device(CUdevice handle)
{
    int device = 0;
    while (device < CM_MAX_DEVICES - 1 && handles[device] != handle)
        device++;
    return device;
}

CUresult cm_driver_context_device(int *device)
{
    CUdevice handle = 0;
    CUresult result = cm_driver.cuCtxGetDevice(&handle);
    *device = cm_driver_device(handle);
    /* The runtime also knows whose primary context a reset one was. */
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED ? (CUresult)cudaGetDevice(device) : result;
}
