#include "check/check.h"

#include <stdlib.h>

cm_status cm_check_before(cm_operation *operation)
{
    (void)operation;
    return CM_OK;
}

cm_status cm_check_after(cm_operation *operation, cm_status status)
{
    (void)operation;
    return status;
}

cm_status cm_check_release(cm_open *open, bool reachable)
{
    (void)open;
    (void)reachable;
    return CM_OK;
}

void cm_check_free(cm_buffer *buffer)
{
    free(buffer);
}

bool cm_check_trim(bool for_good)
{
    (void)for_good;
    return false;
}
