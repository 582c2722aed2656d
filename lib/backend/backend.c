#include "backend/backend.h"

#include "base/error.h"
#include "base/settings.h"

#include <stdio.h>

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
#define WHY_NO_GPU "CUDA has no driver or sees no GPU"
static cm_status start_cuda(void)
{
    return start(&cm_cuda_backend, CM_BACKEND_CUDA);
}
#else
#define WHY_NO_GPU "the library was built without CUDA"
static cm_status start_cuda(void)
{
    return cm_fail(CM_ERROR_NO_DEVICE, "backend is cuda, but " WHY_NO_GPU);
}
#endif

/* Without a GPU, a program's kernel launches fail, and few programs look. */
static void announce_fallback(void)
{
    static bool announced;
    if (!announced)
        fputs("cmbuffer: " WHY_NO_GPU ", so the device is simulated and no CUDA kernel can use it; "
              "set CM_BACKEND=sim or auto to silence this, or cuda to make it an error\n",
              stderr);
    announced = true;
}

cm_status cm_backend_start(void)
{
    uint64_t wanted = cm_settings[CM_SETTING_BACKEND];
    if (wanted != CM_BACKEND_SIM) {
        cm_status status = start_cuda();
        if (status != CM_ERROR_NO_DEVICE || wanted == CM_BACKEND_CUDA)
            return status;
        if (!cm_setting_was_given(CM_SETTING_BACKEND))
            announce_fallback();
    }
    return start(&cm_sim_backend, CM_BACKEND_SIM);
}
