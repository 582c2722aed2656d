#include "backend/cuda/drain.h"

#include "base/settings.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static struct drain {
    void *page;
    bool armed;
} drains[CM_MAX_DEVICES];

CUresult cm_cuda_drain_arm(int device)
{
    struct drain *drain = &drains[device];
    size_t size = (size_t)getpagesize();
    if (!drain->page) {
        void *page = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (page == MAP_FAILED)
            return CUDA_ERROR_OPERATING_SYSTEM;
        drain->page = page;
    }
    CM_DRIVER_TRY(cm_driver.cuMemHostRegister(
        drain->page, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
    drain->armed = true;
    return CUDA_SUCCESS;
}

CUresult cm_cuda_drain_disarm(int device)
{
    struct drain *drain = &drains[device];
    if (drain->armed)
        CM_DRIVER_TRY(cm_driver.cuMemHostUnregister(drain->page));
    drain->armed = false;
    return CUDA_SUCCESS;
}

static CUresult drain_alone(int device)
{
    if (!drains[device].armed)
        CM_DRIVER_TRY(cm_cuda_drain_arm(device));
    CM_DRIVER_TRY(cm_cuda_drain_disarm(device));
    cm_cuda_drain_arm(device); /* if this fails, the next drain tries again */
    return CUDA_SUCCESS;
}

CUresult cm_cuda_drain(int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    CUresult result = drain_alone(device);
    pthread_mutex_unlock(&lock);
    return result;
}

void cm_cuda_drain_forget(int device)
{
    struct drain *drain = &drains[device];
    if (drain->page)
        munmap(drain->page, (size_t)getpagesize());
    drain->page = NULL;
    drain->armed = false;
}
