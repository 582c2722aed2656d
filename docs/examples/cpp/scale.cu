// A kernel between a fill and a read on the host, with no transfer or wait in sight.
#include <cmbuffer.hpp>

#include <cstdio>

__global__ void scale(float *x, size_t n, float factor)
{
    size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < n)
        x[i] *= factor;
}

static float sum_of_first_four(size_t n, cudaStream_t stream)
{
    float sum = 0;

    cm::buffer<float> x(n, "x");
    x.fill(1.5f, stream);
    scale<<<(n + 255) / 256, 256, 0, stream>>>(x.device_read_write(stream).data(), n, 2.0f);
    for (float value : x.host_read({0, 4})) // waits for the kernel, and moves 16 bytes
        sum += value;

    return sum;
}

int main()
{
    cm::check(cm_configure("backend", "cuda"));
    if (cm_init() == CM_ERROR_NO_DEVICE) {
        std::puts("this example needs a GPU");
        return 77;
    }
    cm_stream stream;
    cm::check(cm_stream_create(CM_CURRENT_DEVICE, &stream));
    float sum = sum_of_first_four(1 << 20, stream);
    cm::check(cm_stream_destroy(stream));

    auto downloaded = static_cast<size_t>(cm_count(nullptr, CM_COUNT_DOWNLOAD_BYTES));
    std::printf("sum %g, %zu bytes downloaded, launch: %s\n", sum, downloaded,
                cudaGetErrorName(cudaGetLastError()));
    return sum == 12 && downloaded == 4 * sizeof(float) ? 0 : 1;
}
