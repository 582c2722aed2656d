// A kernel of the program's own, between two of the library's. Without a GPU it exits with 77.
#include <cmbuffer.hpp>

#include <cstdio>

__global__ void add_index(int *x)
{
    x[threadIdx.x] += threadIdx.x;
}

int main()
{
    cm::check(cm_configure("backend", "cuda"));
    if (cm_init() == CM_ERROR_NO_DEVICE) {
        std::puts(cm_last_error());
        return 77;
    }
    cm::buffer<int> x(48, "x");
    const int pattern[] = {100, 200, 300}, picks[] = {47, 0};
    int picked[2];
    cm::check(cm_buffer_fill(x.get(), cm_all(), pattern, sizeof pattern, nullptr));
    add_index<<<1, 48>>>(x.device_read_write(nullptr).data());
    cm::check(cm_buffer_read(x.get(), cm_indexed(picks, 4, 2, sizeof(int)), picked, nullptr));
    std::printf("CUDA C++ on %s: %d %d\n", cm_backend_name(), picked[0], picked[1]);
    return picked[0] == 347 && picked[1] == 100 ? 0 : 1;
}
