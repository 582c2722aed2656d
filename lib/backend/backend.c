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

static cm_status start_cuda(void)
{
#ifdef CM_HAVE_CUDA
    return start(&cm_cuda_backend, CM_BACKEND_CUDA);
#else
    return cm_fail(CM_ERROR_NO_DEVICE, "backend is cuda, but the library was built without CUDA");
#endif
}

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
