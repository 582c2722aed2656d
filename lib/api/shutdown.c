/* Giving memory back, and stopping the runtime, which needs all buffers gone. */
#include "memory/cache.h"
#include "runtime/runtime.h"
#include "spill/spill.h"
#include "storage/handles.h"
#include "storage/life.h"
#include "storage/opens.h"
#include "storage/pool.h"
#include "storage/skipped.h"

#include <cmbuffer/runtime.h>

static cm_status end_storages(void)
{
    CM_TRY(cm_pool_empty());
    cm_spill_stop();
    cm_handles_stop();
    cm_opens_stop();
    CM_TRY(cm_cache_trim(true));
    cm_skipped_stop();
    return cm_cache_trim(true);
}

cm_status cm_shutdown(void)
{
    CM_TRY(cm_blame(cm_require_no_fork(), __func__, NULL));
    cm_storages_tidy();
    return cm_blame(cm_runtime_stop(end_storages), __func__, NULL);
}

cm_status cm_trim(void)
{
    CM_TRY(cm_blame(cm_require_no_fork(), __func__, NULL));
    if (!cm_runtime_is_running())
        return CM_OK;
    cm_storages_tidy();
    return cm_blame(cm_cache_trim(false), __func__, NULL);
}
