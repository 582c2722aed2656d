#include "backend/backend.h"

#include "base/error.h"
#include "base/settings.h"

const cm_backend_table *cm_backend;
int cm_backend_devices;

static cm_status start(const cm_backend_table *backend, uint64_t setting)
{
    CM_TRY(backend->start(&cm_backend_devices));
    cm_backend = backend;
    cm_settings[CM_SETTING_BACKEND] = setting;
    return CM_OK;
}

#ifdef CM_HAVE_CUDA
static cm_status start_cuda(void)
{
    return start(&cm_cuda_backend, CM_BACKEND_CUDA);
}
#else
static cm_status start_cuda(void)
{
    return cm_fail(CM_ERROR_NO_DEVICE, "the library was built without CUDA" CM_NO_GPU_ADVICE);
}
#endif

cm_status cm_backend_start(void)
{
    uint64_t wanted = cm_settings[CM_SETTING_BACKEND];
    if (wanted != CM_BACKEND_SIM) {
        cm_status status = start_cuda();
        if (status != CM_ERROR_NO_DEVICE || wanted == CM_BACKEND_CUDA)
            return status;
    }
    return start(&cm_sim_backend, CM_BACKEND_SIM);
}
