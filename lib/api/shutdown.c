/* Stopping the runtime, which needs all buffers gone. */
#include "runtime/runtime.h"
#include "storage/handles.h"
#include "storage/opens.h"
#include "storage/pool.h"
#include "storage/skipped.h"

#include <cmbuffer/runtime.h>

static cm_status end_storages(void)
{
    CM_TRY(cm_pool_empty());
    cm_handles_stop();
    cm_opens_stop();
    cm_skipped_stop();
    return CM_OK;
}

cm_status cm_shutdown(void)
{
    return cm_blame(cm_runtime_stop(end_storages), __func__, NULL);
}
