/** @file
 * Launching a kernel on buffers, for code that nvcc compiles.
 */
#ifndef CMBUFFER_CPP_LAUNCH_HPP
#define CMBUFFER_CPP_LAUNCH_HPP

#include <cmbuffer/cpp/scope.hpp>
#include <cmbuffer/runtime.h>

#ifdef __CUDACC__
#include <cuda_runtime.h>

#include <climits>
#include <cstring>

namespace cm
{

/** Dynamic shared memory for each block of a launch. */
struct shared_memory {
    std::size_t size; /**< In bytes. */
};

/** Room for `count` elements in `extern __shared__ T array[]`. */
template <class T>
constexpr shared_memory shared(std::size_t count) noexcept
{
    return shared_memory{bytes<T>(count)};
}

/** The blocks of `threads` threads that cover `count` items; if there is no such number, one that
 * every launch refuses. */
constexpr unsigned blocks(std::size_t count, unsigned threads) noexcept
{
    std::size_t needed = threads ? count / threads + (count % threads != 0) : UINT_MAX;
    return needed < UINT_MAX ? static_cast<unsigned>(needed) : UINT_MAX;
}

/** @cond */
namespace detail
{

struct launch_shape {
    dim3 grid, block;
    std::size_t shared_size;
    cudaStream_t stream;
};

inline void require_gpu()
{
    const char *backend = cm_backend_name();
    if (!backend)
        check(cm_init());
    else if (std::strcmp(backend, "cuda") != 0)
        throw error(CM_ERROR_UNSUPPORTED, "cm::launch: the device is simulated, and cannot run a "
                                          "CUDA kernel; CM_BACKEND=cuda tells why no GPU is used");
}

// The library takes a default stream for that of the buffer's device, and CUDA for the current
// one's.
template <class Value>
void require_current_device([[maybe_unused]] const Value &value)
{
    if constexpr (intent_of<Value> != 0) {
        int current = 0;
        if (cudaGetDevice(&current) == cudaSuccess && value.handle &&
            cm_buffer_device(value.handle) != current)
            throw error(CM_ERROR_INVALID, "cm::launch: the default stream is that of device " +
                                              std::to_string(current) +
                                              ", but a buffer is on device " +
                                              std::to_string(cm_buffer_device(value.handle)));
    }
}

[[noreturn]] inline void throw_launch_failure(cudaError_t failure, const launch_shape &shape)
{
    cudaGetLastError(); // The exception reports it, so the caller's next check must not.
    auto text = [](dim3 size) {
        return std::to_string(size.x) + "x" + std::to_string(size.y) + "x" + std::to_string(size.z);
    };
    throw error(CM_ERROR_DEVICE, "cm::launch: " + text(shape.grid) + " blocks of " +
                                     text(shape.block) + " threads with " +
                                     std::to_string(shape.shared_size) +
                                     " bytes of shared memory: " + cudaGetErrorName(failure) +
                                     " (" + cudaGetErrorString(failure) + ")");
}

template <class Value>
inline constexpr bool is_view = false;
template <class T>
inline constexpr bool is_view<device_span<T>> = true;
template <class T>
inline constexpr bool is_view<device_box<T>> = true;

template <class Parameter, class Value>
Parameter as_parameter(Value &&value)
{
    if constexpr (is_view<std::decay_t<Value>> && std::is_pointer_v<Parameter>) {
        return as_parameter<Parameter>(value.data());
    } else {
        static_assert(std::is_convertible_v<Value, Parameter>,
                      "an argument does not fit the kernel's parameter; a buffer needs cm::in, "
                      "cm::out or cm::inout, and cm::in gives const elements");
        return static_cast<Parameter>(std::forward<Value>(value));
    }
}

template <class... Parameters>
cudaError_t queue_kernel(void (*kernel)(Parameters...), const launch_shape &shape,
                         Parameters... parameters)
{
    void *addresses[] = {static_cast<void *>(std::addressof(parameters))..., nullptr};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), shape.grid, shape.block,
                            addresses, shape.shared_size, shape.stream);
}

// Converting a value to its parameter may throw too, before anything is queued.
template <class... Parameters, std::size_t... places, class... Values>
void launch(void (*kernel)(Parameters...), const launch_shape &shape,
            std::index_sequence<places...>, Values &&...values)
{
    accesses<std::remove_cv_t<std::remove_reference_t<Values>>...> open(shape.stream, values...);
    try {
        cudaError_t status =
            queue_kernel<Parameters...>(kernel, shape,
                                        as_parameter<Parameters>(open.template hand_out<places>(
                                            std::forward<Values>(values)))...);
        if (status != cudaSuccess)
            throw_launch_failure(status, shape);
    } catch (...) {
        open.cancel();
        throw;
    }
    open.release();
}

} // namespace detail
/** @endcond */

/** Acquires the buffers among `values`, launches `kernel`, checks the launch, and releases. A
 * buffer's parameter is its view (cm::device_span or cm::device_box), or a pointer to its first
 * element. Other values are converted as in a call. A grid without blocks does nothing.
 *
 * On the simulated device it throws ::CM_ERROR_UNSUPPORTED, and touches no buffer. A launch that
 * CUDA refuses throws ::CM_ERROR_DEVICE, and changes no value. */
template <class... Parameters, class... Values>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, shared_memory memory,
            cm_stream stream, Values &&...values)
{
    static_assert(sizeof...(Values) == sizeof...(Parameters),
                  "the kernel takes another number of arguments");
    detail::require_gpu();
    if (grid.x == 0 || grid.y == 0 || grid.z == 0)
        return;
    if (!stream) // Under --default-stream per-thread, CUDA would take it for another than the
                 // library does.
        stream = cudaStreamLegacy;
    if (stream == cudaStreamLegacy || stream == cudaStreamPerThread)
        (detail::require_current_device(values), ...);
    detail::launch(kernel, {grid, block, memory.size, stream}, std::index_sequence_for<Values...>(),
                   std::forward<Values>(values)...);
}

/** The same without dynamic shared memory. */
template <class... Parameters, class... Values>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, cm_stream stream,
            Values &&...values)
{
    cm::launch(kernel, grid, block, shared_memory{0}, stream, std::forward<Values>(values)...);
}

} // namespace cm
#endif

#endif
