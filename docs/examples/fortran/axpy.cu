// A kernel for Fortran, with a launcher that has C linkage.
#include <cmbuffer.h>

__global__ void axpy(int n, double a, const double *x, double *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

extern "C" int launch_axpy(int n, double a, const double *x, double *y, cm_stream stream)
{
    axpy<<<(n + 255) / 256, 256, 0, stream>>>(n, a, x, y);
    return cudaGetLastError();
}
