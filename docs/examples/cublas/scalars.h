// The arithmetic between cuBLAS calls, done on the device so that the host need not wait.
#ifndef SCALARS_H
#define SCALARS_H

#include <cuda_runtime_api.h>

// Queues ratio[0] = *top / *bottom and ratio[1] = -ratio[0]. Both are 0 if *bottom is.
cudaError_t launch_divide(cudaStream_t stream, double *ratio, const double *top,
                          const double *bottom);

#endif
