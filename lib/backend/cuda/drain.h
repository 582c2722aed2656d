/* Waiting for a whole device. The documented wait, cuCtxSynchronize, destroys any thread's graph
 * capture. Unregistering host memory leaves captures alone, and waits too where it has been tried,
 * but CUDA does not promise that. So each device's first wait tests it, and takes the documented
 * wait from then on unless it passes. */
#ifndef CM_BACKEND_CUDA_DRAIN_H
#define CM_BACKEND_CUDA_DRAIN_H

#include "backend/cuda/driver.h"

/* These need the device's context current, and relaxed mode. Only drains may run at the same time.
 * The first gets ahead of need what a device that has filled up might refuse. */
CUresult cm_cuda_drain_prepare(int device);
CUresult cm_cuda_drain(int device);
CUresult cm_cuda_drain_release(int device);

/* Follows the release, or takes its place once the context is gone. */
void cm_cuda_drain_forget(int device);

#endif
