/* Device memory that is mapped to reserved addresses. */
#include "backend/cuda/internal.h"

static CUmemLocation location_of(int device)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
}

static cm_status ask(int device, CUdevice_attribute attribute, int *out)
{
    return CM_CUDA(device, cuDeviceGetAttribute, out, attribute, cm_driver_handle(device));
}

/* Unlike cudaMalloc's memory, this is out of a network card's reach unless asked for. */
static cm_status describe(int device, CUmemAllocationProp *out)
{
    int has_rdma = 0;
    CM_TRY(ask(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, &has_rdma));
    *out = (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = location_of(device),
                                 .allocFlags.gpuDirectRDMACapable = has_rdma != 0};
    return CM_OK;
}

cm_status cm_cuda_granule(int device, size_t *out)
{
    int can_map = 0;
    CM_TRY(ask(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, &can_map));
    if (!can_map)
        return cm_fail(CM_ERROR_UNSUPPORTED, "device %d has no virtual memory management", device);
    CUmemAllocationProp properties;
    CM_TRY(describe(device, &properties));
    return CM_CUDA_RELAXED(device, cuMemGetAllocationGranularity, out, &properties,
                           CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

cm_status cm_cuda_reserve(int device, size_t size, cm_place *out)
{
    CUdeviceptr start = 0;
    CM_TRY(CM_CUDA_RELAXED(device, cuMemAddressReserve, &start, size, 0, 0, 0));
    *out = (cm_place){(char *)start, (char *)start, device, false};
    return CM_OK;
}

void cm_cuda_unreserve(int device, void *start, size_t size)
{
    CM_CUDA_DISPOSE(device, cuMemAddressFree, (CUdeviceptr)start, size);
}

cm_status cm_cuda_map(int device, void *start, size_t size)
{
    CUmemAllocationProp properties;
    CUmemGenericAllocationHandle memory = 0;
    CM_TRY(describe(device, &properties));
    cm_status status = CM_CUDA_RELAXED(device, cuMemCreate, &memory, size, &properties, 0);
    if (status == CM_ERROR_DEVICE_MEMORY)
        cm_note_cause(CUDA_ERROR_OUT_OF_MEMORY, "device %d has no room (cudaErrorMemoryAllocation)",
                      device);
    CM_TRY(status);
    status = CM_CUDA_RELAXED(device, cuMemMap, (CUdeviceptr)start, size, 0, memory, 0);
    CM_CUDA_DISPOSE(device, cuMemRelease, memory); /* a mapping keeps it alive */
    return status;
}

void cm_cuda_unmap(int device, void *start, size_t size)
{
    CM_CUDA_DISPOSE(device, cuMemUnmap, (CUdeviceptr)start, size);
}

cm_status cm_cuda_grant(int device, void *start, size_t size, int user)
{
    CUmemAccessDesc access = {location_of(user), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CM_CUDA_RELAXED(device, cuMemSetAccess, (CUdeviceptr)start, size, &access, 1);
}
