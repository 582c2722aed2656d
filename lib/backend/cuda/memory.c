/* Device memory, pinning, and what pointers point to. */
#include "backend/cuda/internal.h"

/* Not cudaMallocAsync: GPU-aware MPI needs legacy IPC handles, which pools do not give. */
cm_status cm_cuda_allocate(int device, size_t size, cm_place *out)
{
    void *memory = NULL;
    cm_status status = CM_CUDA(device, CM_CUDA_RELAXED, cudaMalloc, &memory, size);
    if (status == CM_ERROR_DEVICE_MEMORY)
        cm_note_cause(cudaErrorMemoryAllocation,
                      "device %d has no room for %zu bytes (cudaErrorMemoryAllocation)", device,
                      size);
    *out = (cm_place){memory, memory, device, false};
    return status;
}

void cm_cuda_free(int device, void *memory)
{
    CM_CUDA(device, CM_CUDA_RELAXED, cudaFree, memory);
}

/* Finishes an allocation or a registration that gave `status`, or undoes it. */
static cm_status map(cm_status status, int device, void *memory, void (*undo)(int, void *),
                     cm_place *out)
{
    if (status != CM_OK)
        return status == CM_ERROR_DEVICE_MEMORY ? CM_ERROR_HOST_MEMORY : status;
    void *mapped = NULL;
    status = CM_CUDA(device, CM_CUDA_RELAXED, cudaHostGetDevicePointer, &mapped, memory, 0);
    if (status == CM_OK)
        *out = (cm_place){memory, mapped, CM_NO_DEVICE, false};
    else
        undo(device, memory);
    return status;
}

cm_status cm_cuda_allocate_write_combined(int device, size_t size, cm_place *out)
{
    void *memory = NULL;
    unsigned flags = cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    cm_status status = CM_CUDA(device, CM_CUDA_RELAXED, cudaHostAlloc, &memory, size, flags);
    return map(status, device, memory, cm_cuda_free_write_combined, out);
}

void cm_cuda_free_write_combined(int device, void *memory)
{
    CM_CUDA(device, CM_CUDA_RELAXED, cudaFreeHost, memory);
}

cm_status cm_cuda_pin(int device, void *memory, size_t size, cm_place *out)
{
    unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped;
    cm_status status = CM_CUDA(device, CM_CUDA_RELAXED, cudaHostRegister, memory, size, flags);
    return map(status, device, memory, cm_cuda_unpin, out);
}

void cm_cuda_unpin(int device, void *memory)
{
    CM_CUDA(device, CM_CUDA_RELAXED, cudaHostUnregister, memory);
}

typedef struct description {
    unsigned type, managed, from_malloc;
    int device;
    CUdeviceptr mapped, start;
    size_t size;
} description;

static cudaError_t describe_pointer(const void *memory, description *out)
{
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                        CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                        CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    void *values[] = {&out->type,  &out->managed, &out->device,     &out->mapped,
                      &out->start, &out->size,    &out->from_malloc};
    return (cudaError_t)cm_cuda_driver.describe_pointer(sizeof values / sizeof *values, attributes,
                                                        values, (CUdeviceptr)memory);
}

static bool holds(const description *found, CUdeviceptr start, size_t size)
{
    return start >= found->start && start - found->start + size <= found->size;
}

cm_status cm_cuda_locate(const void *memory, size_t size, cm_place *out, cm_memory_kind *kind)
{
    description found = {0};
    CM_TRY(CM_CUDA(cm_cuda_any_device(), CM_CUDA_QUEUEING, describe_pointer, memory, &found));
    *out = cm_pageable_place(memory);
    *kind = CM_MEMORY_PAGEABLE;
    if (found.managed || found.type == CU_MEMORYTYPE_DEVICE) {
        *kind = found.managed ? CM_MEMORY_MANAGED : CM_MEMORY_DEVICE;
        out->mapped = out->address;
        out->unshared = !found.from_malloc; /* pools and mappings grant access on their own */
        out->device = found.device >= 0 ? found.device : cm_cuda_any_device();
    } else if (found.type == CU_MEMORYTYPE_HOST && found.mapped &&
               (holds(&found, (CUdeviceptr)memory, size) || holds(&found, found.mapped, size))) {
        *kind = CM_MEMORY_PINNED;
        out->mapped = (char *)found.mapped;
    }
    return CM_OK;
}

cm_status cm_cuda_adopt(int device, void *memory, size_t size, cm_place *out, bool *adopted)
{
    (void)device;
    *adopted = false;
    cm_memory_kind kind;
    CM_TRY(cm_cuda_locate(memory, size, out, &kind));
    if (cm_place_is_host(out))
        return cm_fail(CM_ERROR_INVALID, "%p is not device memory", memory);
    return CM_OK;
}
