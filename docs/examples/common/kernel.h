/* One kernel source for both back ends. nvcc compiles it if there is one, and otherwise cc does.
 *
 *     KERNEL(name, args_type) { body }
 *
 * defines `void name(cm_stream stream, size_t count, args_type args)`, which queues `body` for each
 * `i` below `count`: as a CUDA kernel on a GPU, and as a C loop on the simulated device. */
#ifndef KERNEL_H
#define KERNEL_H

#include "example.h"

#include <string.h>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#define CHECK_CUDA(call) check_cuda(call, __FILE__, __LINE__)

static inline void check_cuda(cudaError_t error, const char *file, int line)
{
    if (error != cudaSuccess)
        die(file, line, cudaGetErrorString(error));
}

template <typename Args, void body(Args, size_t)>
__global__ void for_each(size_t count, Args args)
{
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        body(args, i);
}

#define LAUNCH_ON_GPU(body, args_type)                                                             \
    for_each<args_type, body><<<(count + 255) / 256, 256, 0, stream>>>(count, args);               \
    CHECK_CUDA(cudaGetLastError())
#else
#define HOST_DEVICE
#define LAUNCH_ON_GPU(body, args_type) die(__FILE__, __LINE__, "built without nvcc")
#endif

static inline bool on_gpu(void)
{
    return strcmp(cm_backend_name(), "cuda") == 0;
}

#define KERNEL(name, args_type)                                                                    \
    static HOST_DEVICE void name##_body(args_type args, size_t i);                                 \
    struct name##_job {                                                                            \
        size_t count;                                                                              \
        args_type args;                                                                            \
    };                                                                                             \
    static void name##_loop(void *memory)                                                          \
    {                                                                                              \
        struct name##_job *job = (struct name##_job *)memory;                                      \
        for (size_t i = 0; i < job->count; i++)                                                    \
            name##_body(job->args, i);                                                             \
    }                                                                                              \
    void name(cm_stream stream, size_t count, args_type args)                                      \
    {                                                                                              \
        if (!on_gpu()) {                                                                           \
            struct name##_job job = {count, args};                                                 \
            CHECK(cm_sim_launch_copy(stream, name##_loop, &job, sizeof job));                      \
        } else if (count > 0) {                                                                    \
            LAUNCH_ON_GPU(name##_body, args_type);                                                 \
        }                                                                                          \
    }                                                                                              \
    static HOST_DEVICE void name##_body(args_type args, size_t i)

#endif
