/* What both back ends answer when they are asked about a stream that captures. */
#ifndef CM_BACKEND_CAPTURE_H
#define CM_BACKEND_CAPTURE_H

#include "backend/backend.h"
#include "base/error.h"
#include "base/hooks.h"

/* The one that this thread's step is recording passes for an ordinary stream. */
static inline cm_status cm_meet_capture(cm_queue *queue)
{
    const cm_queue *recorded = cm_hooks.recorded;
    if (!recorded || recorded->stream != queue->stream)
        return cm_fail(CM_ERROR_CAPTURE, "the stream is capturing a graph");
    *queue = *recorded;
    return CM_OK;
}

#endif
