// A kernel between a fill and a read on the host, with no transfer or wait in sight.
#include "example.hpp"

__global__ void scale(cm::device_span<const float> x, cm::device_span<float> y, float factor)
{
    size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < y.size())
        y[i] = factor * x[i];
}

static float sum_of_first_four(size_t n)
{
    float sum = 0;

    cm::stream stream;
    cm::buffer<float> x(n, 1.5f, "x"), y(n, "y");
    cm::launch(scale, cm::blocks(n, 256), 256, stream, cm::in(x), cm::out(y), 2.0f);
    for (float value : y.host_read({0, 4})) // waits for the kernel, and moves 16 bytes
        sum += value;

    return sum;
}

int main()
{
    return run_on_gpu([] {
        EXPECT(sum_of_first_four(1 << 20) == 12);
        EXPECT(cm_count(nullptr, CM_COUNT_DOWNLOAD_BYTES) == 4 * sizeof(float));
    });
}
