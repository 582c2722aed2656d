#include "backend/cuda/library.h"

extern const unsigned long long cm_cuda_fatbin[];
static cudaLibrary_t library;
cudaKernel_t cm_cuda_kernels[CM_KERNELS];
int cm_cuda_processors[CM_MAX_DEVICES];

cudaError_t cm_cuda_load_kernels(int device)
{
    static const char *const names[CM_KERNELS] = {"cm_gather", "cm_fill_sparse", "cm_fill_dense",
                                                  "cm_copy_pieces"};
    cudaError_t error =
        cudaDeviceGetAttribute(&cm_cuda_processors[device], cudaDevAttrMultiProcessorCount, device);
    if (!error && !library)
        error = cudaLibraryLoadData(&library, cm_cuda_fatbin, NULL, NULL, 0, NULL, NULL, 0);
    for (int i = 0; i < CM_KERNELS && !error; i++) {
        struct cudaFuncAttributes unused; /* asking for these loads the kernel */
        if (!cm_cuda_kernels[i])
            error = cudaLibraryGetKernel(&cm_cuda_kernels[i], library, names[i]);
        if (!error)
            error = cudaFuncGetAttributes(&unused, cm_cuda_kernels[i]);
    }
    return error;
}

cudaError_t cm_cuda_unload_kernels(void)
{
    cudaError_t error = cudaLibraryUnload(library);
    library = NULL;
    for (int i = 0; i < CM_KERNELS; i++)
        cm_cuda_kernels[i] = NULL;
    return error;
}
