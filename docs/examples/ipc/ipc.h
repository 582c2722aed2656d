/* Sharing device memory with another process of the node. The tests in test/gpu/ipc.c run this. */
#ifndef IPC_H
#define IPC_H

#include <cuda.h>
#include <cuda_runtime_api.h>

typedef struct shared_bytes {
    cudaIpcMemHandle_t handle; /* of the allocation */
    size_t offset;             /* of the bytes within it */
} shared_bytes;

/* Call cudaSetDevice() first. Looking the driver's function up saves linking with libcuda. */
static inline cudaError_t share(void *data, shared_bytes *out)
{
    CUresult (*get_range)(CUdeviceptr *, size_t *, CUdeviceptr) = NULL;
    cudaError_t error = cudaGetDriverEntryPointByVersion(
        "cuMemGetAddressRange", (void **)&get_range, 12000, cudaEnableDefault, NULL);
    if (error != cudaSuccess)
        return error;
    CUdeviceptr base = 0;
    size_t size = 0;
    if (!get_range || get_range(&base, &size, (CUdeviceptr)data) != CUDA_SUCCESS)
        return cudaErrorInvalidValue;
    out->offset = (CUdeviceptr)data - base;
    return cudaIpcGetMemHandle(&out->handle, (char *)data - out->offset);
}

static inline cudaError_t open_shared(shared_bytes shared, void **allocation, void **data)
{
    cudaError_t error =
        cudaIpcOpenMemHandle(allocation, shared.handle, cudaIpcMemLazyEnablePeerAccess);
    if (error == cudaSuccess)
        *data = (char *)*allocation + shared.offset;
    return error;
}

#endif
