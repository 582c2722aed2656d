#include "scalars.h"

static __global__ void divide(double *ratio, const double *top, const double *bottom)
{
    ratio[0] = *bottom == 0 ? 0 : *top / *bottom;
    ratio[1] = -ratio[0];
}

cudaError_t launch_divide(cudaStream_t stream, double *ratio, const double *top,
                          const double *bottom)
{
    divide<<<1, 1, 0, stream>>>(ratio, top, bottom);
    return cudaGetLastError();
}
