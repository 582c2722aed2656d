#include <cmbuffer.hpp>

#include <cstdio>

__global__ void square(const float *x, float *y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = x[i] * x[i];
}

int main()
{
    try {
        const int n = 1000000;
        cm::stream stream;
        cm::buffer<float> x(n, 2.0f), y(n); // x is filled on the GPU
        x.host_overwrite({1, 1})[0] = 3;    // the host changes one element
        cm::launch(square, cm::blocks(n, 256), 256, stream, cm::in(x), cm::out(y), n); // 4 bytes up
        auto head = y.host_read({0, 3}); // waits for the kernel; 12 bytes down
        std::printf("%g %g %g\n", head[0], head[1], head[2]);
    } catch (const cm::error &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
