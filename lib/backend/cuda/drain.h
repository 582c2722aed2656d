/* Waiting for a whole device. cuCtxSynchronize would destroy any thread's graph capture, whereas
 * unregistering host memory waits for all running work and leaves captures alone. So each device
 * keeps a page registered, ahead of need: a device that has filled up might refuse it. */
#ifndef CM_BACKEND_CUDA_DRAIN_H
#define CM_BACKEND_CUDA_DRAIN_H

#include "backend/cuda/driver.h"

/* With the device's context current, in relaxed mode. Only drains may run at the same time. */
CUresult cm_cuda_drain_arm(int device);
CUresult cm_cuda_drain(int device);
CUresult cm_cuda_drain_disarm(int device);

/* Frees the page, after disarming or once the context is gone. */
void cm_cuda_drain_forget(int device);

#endif
