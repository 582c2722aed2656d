/* The frame of a public call on one or two buffers: validate and lock, then unlock and report. */
#ifndef CM_COHERENCE_CALL_H
#define CM_COHERENCE_CALL_H

#include "coherence/flow.h"

/* Two buffers, then their index buffers. All four may be one storage. */
enum {
    CM_PARTS_OF_A_CALL = 4
};

typedef struct cm_call {
    cm_buffer *buffers[CM_PARTS_OF_A_CALL];
    cm_storage *locked[CM_PARTS_OF_A_CALL];
    size_t locked_count;
    cm_part parts[2];
    cm_queue queue;
} cm_call;

/* `stream` is NULL for a call that takes none. cm_call_end() must follow, whatever the status. */
cm_status cm_call_begin(cm_call *call, cm_buffer *buffer, cm_region region,
                        const cm_stream *stream);
cm_status cm_call_begin_pair(cm_call *call, cm_buffer *target, cm_region target_region,
                             cm_buffer *source, cm_region source_region, const cm_stream *stream);
cm_status cm_call_end(cm_call *call, cm_status status, const char *function);

/* For a part with an index buffer: gets what reading the list needs, then brings it to the device.
 * Both do nothing for other parts. */
cm_status cm_indices_prepare(cm_part *part, const cm_queue *queue);
cm_status cm_indices_refresh(const cm_part *part, const cm_queue *queue);

#endif
