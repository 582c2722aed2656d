#include "plain.hpp"

#include "../../support/driver_function.h"

#include <cub/device/device_radix_sort.cuh>
#include <cuda.h>
#include <cuda_runtime.h>

#include <exception>
#include <forward_list>
#include <fstream>
#include <stdexcept>

#define CUDA(call) require_success(call, #call)
#define DRIVER(name) reinterpret_cast<decltype(&name)>(driver_function(#name))

namespace
{

void require_success(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    cudaGetLastError();
    throw std::runtime_error(std::string(call) + ": " + cudaGetErrorName(error));
}

static_assert(int{CM_HOST_TO_DEVICE} == int{cudaMemcpyHostToDevice} &&
              int{CM_DEVICE_TO_HOST} == int{cudaMemcpyDeviceToHost} &&
              int{CM_DEVICE_TO_DEVICE} == int{cudaMemcpyDeviceToDevice});

template <class Body>
__global__ void for_each_index(Body body)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < body.count)
        body(i);
}

struct Launcher {
    cudaStream_t stream;

    template <class Body>
    void operator()(const Body &body) const
    {
        for_each_index<<<blocks_for(body.count), block_size, 0, stream>>>(body);
        CUDA(cudaGetLastError());
    }
};

// A kernel as a graph's node. It points into the kernel, and into itself.
struct Node {
    cudaKernelNodeParams parameters = {};
    void *argument = nullptr;

    explicit Node(const Kernel &kernel) { std::visit(*this, kernel); }
    Node(const Node &) = delete;

    template <class Body>
    void operator()(const Body &body)
    {
        void (*entry)(Body) = for_each_index<Body>;
        argument = const_cast<Body *>(&body);
        parameters.func = reinterpret_cast<void *>(entry);
        parameters.gridDim = dim3(blocks_for(body.count));
        parameters.blockDim = dim3(block_size);
        parameters.kernelParams = &argument;
    }
};

class KernelGraph : public Graph
{
public:
    KernelGraph(const Sequence &kernels, size_t chains) : nodes(kernels.size())
    {
        cudaGraph_t empty;
        CUDA(cudaGraphCreate(&empty, 0));
        graph = {empty, [](cudaGraph_t ended) { cudaGraphDestroy(ended); }};
        for (size_t i = 0; i < nodes.size(); i++) {
            Node node(kernels[i]);
            const cudaGraphNode_t *before = i < chains ? nullptr : &nodes[i - chains];
            CUDA(
                cudaGraphAddKernelNode(&nodes[i], graph, before, before ? 1 : 0, &node.parameters));
        }
        cudaGraphExec_t made;
        CUDA(cudaGraphInstantiateWithFlags(&made, graph, 0));
        runnable = {made, [](cudaGraphExec_t ended) { cudaGraphExecDestroy(ended); }};
    }

    void patch(size_t place, const Kernel &kernel) override
    {
        Node node(kernel);
        CUDA(cudaGraphExecKernelNodeSetParams(runnable, nodes[place], &node.parameters));
    }

    void launch(cm_stream stream) override { CUDA(cudaGraphLaunch(runnable, stream)); }

private:
    std::vector<cudaGraphNode_t> nodes;
    Handle<CUgraph_st> graph; // Owns the nodes, which patching names.
    Handle<CUgraphExec_st> runnable;
};

cudaPitchedPtr array_of(char *data, const cm_region &box)
{
    return {data, box.row_pitch, box.row_pitch, box.slice_pitch / box.row_pitch};
}

cudaPos corner_of(const cm_region &box)
{
    return {box.offset % box.row_pitch, box.offset % box.slice_pitch / box.row_pitch,
            box.offset / box.slice_pitch};
}

// With no workspace, it only tells the size of one.
void radix_sort(const PairSort &pairs, int32_t *sorted_values, void *workspace, size_t &size,
                cudaStream_t stream)
{
    CUDA(cub::DeviceRadixSort::SortPairs(workspace, size, pairs.keys, pairs.sorted_keys,
                                         pairs.values, sorted_values, static_cast<int>(pairs.count),
                                         0, pairs.bits, stream));
}

std::string version_text(int version)
{
    return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// The runtime tells only which CUDA version the driver supports.
std::string driver_release()
{
    std::ifstream file("/proc/driver/nvidia/version");
    for (std::string word; file >> word;)
        if (word.find('.') != std::string::npos)
            return word;
    return "of unknown release";
}

void *driver_function(const char *name)
{
    void *function = find_driver_function(name, 12000);
    if (!function)
        throw std::runtime_error(std::string("the driver has no ") + name);
    return function;
}

void require_success(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        throw std::runtime_error(std::string(call) + ": driver error " + std::to_string(result));
}

struct Driver {
    decltype(&cuMemGetAllocationGranularity) granularity = DRIVER(cuMemGetAllocationGranularity);
    decltype(&cuMemAddressReserve) reserve = DRIVER(cuMemAddressReserve);
    decltype(&cuMemAddressFree) unreserve = DRIVER(cuMemAddressFree);
    decltype(&cuMemCreate) create = DRIVER(cuMemCreate);
    decltype(&cuMemRelease) release = DRIVER(cuMemRelease);
    decltype(&cuMemMap) map = DRIVER(cuMemMap);
    decltype(&cuMemUnmap) unmap = DRIVER(cuMemUnmap);
    decltype(&cuMemSetAccess) set_access = DRIVER(cuMemSetAccess);
};

// No work may use it when it ends, since unmapping does not wait.
class VirtualMemory : public AddressRange
{
public:
    VirtualMemory(const Driver &driver, size_t size) : driver(driver)
    {
        properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        CUDA(driver.granularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
        reserved = rounded_up(size);
        CUDA(driver.reserve(&start, reserved, 0, 0, 0));
    }

    ~VirtualMemory() override
    {
        for (size_t piece : pieces) {
            mapped -= piece;
            driver.unmap(start + mapped, piece);
        }
        driver.unreserve(start, reserved);
    }

    char *data() override { return reinterpret_cast<char *>(start); }

    void map_up_to(size_t size) override
    {
        if (size <= mapped)
            return;
        CUdeviceptr tail = start + mapped;
        size_t piece = rounded_up(size) - mapped;
        CUmemGenericAllocationHandle memory;
        CUDA(driver.create(&memory, piece, &properties, 0));
        CUresult mapping = driver.map(tail, piece, 0, memory, 0);
        driver.release(memory); // The mapping keeps it.
        CUDA(mapping);
        pieces.push_front(piece);
        mapped += piece;
        CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CUDA(driver.set_access(tail, piece, &access, 1));
    }

private:
    size_t rounded_up(size_t size) const { return (size + granule - 1) / granule * granule; }

    const Driver &driver;
    CUmemAllocationProp properties = {};
    CUdeviceptr start = 0;
    size_t granule = 0, reserved = 0, mapped = 0;
    std::forward_list<size_t> pieces; // The last is first.
};

class Cuda : public Plain
{
    std::string describe() override
    {
        cudaDeviceProp properties;
        int driver, runtime;
        CUDA(cudaGetDeviceProperties(&properties, 0));
        CUDA(cudaDriverGetVersion(&driver));
        CUDA(cudaRuntimeGetVersion(&runtime));
        return std::string(properties.name) + ", driver " + driver_release() + " (for CUDA " +
               version_text(driver) + "), CUDA " + version_text(runtime);
    }

    Memory device_memory(size_t size) override
    {
        char *memory;
        CUDA(cudaMalloc(&memory, size));
        return {memory, [](char *ended) { cudaFree(ended); }};
    }

    Memory pinned_memory(size_t size) override
    {
        char *memory;
        CUDA(cudaHostAlloc(&memory, size, cudaHostAllocDefault));
        return {memory, [](char *ended) { cudaFreeHost(ended); }};
    }

    Memory pin(Memory pages, size_t size) override
    {
        CUDA(cudaHostRegister(pages.get(), size, cudaHostRegisterDefault));
        return {pages.get(), [pages](char *ended) { cudaHostUnregister(ended); }};
    }

    size_t device_size() override
    {
        size_t unused, total;
        CUDA(cudaMemGetInfo(&unused, &total));
        return total;
    }

    std::unique_ptr<AddressRange> reserve(size_t size) override
    {
        static const Driver driver{};
        return std::make_unique<VirtualMemory>(driver, size);
    }

    Stream stream(Priority priority) override
    {
        int lowest, highest;
        cudaStream_t made;
        CUDA(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
        CUDA(cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking,
                                          priority == Priority::high ? highest : lowest));
        return {made, [](cudaStream_t ended) { cudaStreamDestroy(ended); }};
    }

    Event event() override
    {
        cudaEvent_t made;
        CUDA(cudaEventCreateWithFlags(&made, cudaEventDisableTiming));
        return {made, [](cudaEvent_t ended) { cudaEventDestroy(ended); }};
    }

    void record(cudaEvent_t event, cm_stream stream) override
    {
        CUDA(cudaEventRecord(event, stream));
    }

    void wait(cm_stream stream, cudaEvent_t event) override
    {
        CUDA(cudaStreamWaitEvent(stream, event));
    }

    void wait_on_host(cudaEvent_t event) override { CUDA(cudaEventSynchronize(event)); }
    void synchronize(cm_stream stream) override { CUDA(cudaStreamSynchronize(stream)); }

    void copy(void *target, const void *source, size_t size, cm_copy_kind kind,
              cm_stream stream) override
    {
        CUDA(cudaMemcpyAsync(target, source, size, static_cast<cudaMemcpyKind>(kind), stream));
    }

    void copy_2d(Rows target, Rows source, size_t width, size_t rows, cm_copy_kind kind,
                 cm_stream stream) override
    {
        CUDA(cudaMemcpy2DAsync(target.data, target.pitch, source.data, source.pitch, width, rows,
                               static_cast<cudaMemcpyKind>(kind), stream));
    }

    void copy_3d(char *target, const cm_region &target_box, char *source,
                 const cm_region &source_box, cm_copy_kind kind, cm_stream stream) override
    {
        cudaMemcpy3DParms box = {};
        box.dstPtr = array_of(target, target_box);
        box.dstPos = corner_of(target_box);
        box.srcPtr = array_of(source, source_box);
        box.srcPos = corner_of(source_box);
        box.extent = {source_box.width, source_box.rows, source_box.slices};
        box.kind = static_cast<cudaMemcpyKind>(kind);
        CUDA(cudaMemcpy3DAsync(&box, stream));
    }

#if CUDART_VERSION < 12080
    bool has_batch() const override
    {
        return false;
    }

    void copy_batch(void **, void **, size_t *, size_t, cm_stream) override
    {
        throw std::logic_error("this toolkit has no cudaMemcpyBatchAsync");
    }
#else
    void copy_batch(void **targets, void **sources, size_t *sizes, size_t count,
                    cm_stream stream) override
    {
        cudaMemcpyAttributes order = {};
        order.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
        size_t first = 0;
#if CUDART_VERSION >= 13000
        CUDA(cudaMemcpyBatchAsync(targets, sources, sizes, count, &order, &first, 1, stream));
#else
        size_t bad;
        CUDA(cudaMemcpyBatchAsync(targets, sources, sizes, count, &order, &first, 1, &bad, stream));
#endif
    }
#endif

    void set(void *target, int byte, size_t size, cm_stream stream) override
    {
        CUDA(cudaMemsetAsync(target, byte, size, stream));
    }

    void launch(const Kernel &kernel, cm_stream stream) override
    {
        std::visit(Launcher{stream}, kernel);
    }

    void queue(const Kernel &kernel, cm_stream stream) override
    {
        Cuda::launch(kernel, stream);
    }

    void *function_of(const Kernel &kernel) override
    {
        return CM_KERNEL(Node(kernel).parameters.func);
    }

    std::unique_ptr<Graph> graph(const Sequence &kernels, size_t chains) override
    {
        return std::make_unique<KernelGraph>(kernels, chains);
    }

    std::function<void()> capture(std::function<void()> queue, cm_stream stream) override
    {
        std::exception_ptr failure;
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        try {
            queue();
        } catch (...) {
            failure = std::current_exception();
        }
        cudaGraph_t captured;
        CUDA(cudaStreamEndCapture(stream, &captured));
        Handle<CUgraph_st> graph(captured, [](cudaGraph_t ended) { cudaGraphDestroy(ended); });
        if (failure)
            std::rethrow_exception(failure);
        cudaGraphExec_t made;
        CUDA(cudaGraphInstantiateWithFlags(&made, graph, 0));
        Handle<CUgraphExec_st> runnable(made,
                                        [](cudaGraphExec_t ended) { cudaGraphExecDestroy(ended); });
        return [runnable, stream] { CUDA(cudaGraphLaunch(runnable, stream)); };
    }

    size_t sort_workspace_size(const PairSort &pairs) override
    {
        size_t size = 0;
        radix_sort(pairs, nullptr, nullptr, size, nullptr);
        return size;
    }

    void sort(const PairSort &pairs, int32_t *sorted_values, void *workspace, size_t workspace_size,
              cm_stream stream) override
    {
        radix_sort(pairs, sorted_values, workspace, workspace_size, stream);
    }
};

} // namespace

Plain *start_cuda()
{
    static Cuda cuda;
    return cudaFree(nullptr) == cudaSuccess ? &cuda : nullptr;
}
