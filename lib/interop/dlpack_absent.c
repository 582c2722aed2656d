/* Keeps the ABI the same in a build without dlpack.h. */
#include <cmbuffer/dlpack.h>

#include "base/error.h"

static cm_status refuse(const char *call)
{
    return cm_blame(cm_fail(CM_ERROR_UNSUPPORTED, "the library was built without dlpack.h"), call,
                    NULL);
}

cm_status cm_buffer_to_dlpack(cm_buffer *buffer, const cm_tensor_layout *layout, cm_side side,
                              cm_intent intent, cm_stream stream,
                              struct DLManagedTensorVersioned **out)
{
    (void)buffer, (void)layout, (void)side, (void)intent, (void)stream, (void)out;
    return refuse(__func__);
}

cm_status cm_buffer_from_dlpack(struct DLManagedTensorVersioned *tensor,
                                const cm_buffer_options *options, cm_stream stream, cm_buffer **out)
{
    (void)tensor, (void)options, (void)stream, (void)out;
    return refuse(__func__);
}
