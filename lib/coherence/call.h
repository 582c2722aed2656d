/* The frame of a public call on one or two buffers:
 *
 *     cm_call_init(&call, ...);
 *     while (cm_call_attempt(&call))
 *         call.status = ...;
 *     return cm_call_end(&call, __func__); */
#ifndef CM_COHERENCE_CALL_H
#define CM_COHERENCE_CALL_H

#include "coherence/claims.h"
#include "coherence/flow.h"

enum {
    CM_BUFFERS_OF_A_CALL = 4, /* two, then their index buffers */
    CM_CLAIMS_OF_A_CALL = 5   /* the target may have one for each side */
};

typedef struct cm_call {
    cm_status status;
    cm_part parts[2];
    cm_queue queue;
    cm_claims claims;
    /* The frame's own. */
    size_t part_count;
    bool has_begun;
    void *list_copies[2];
    cm_block *device_list_copies[2];
    cm_buffer *buffers[CM_BUFFERS_OF_A_CALL];
    const cm_region *regions[2];
    const cm_stream *stream;
    cm_storage *locked[CM_BUFFERS_OF_A_CALL];
    cm_claim items[CM_CLAIMS_OF_A_CALL];
} cm_call;

/* For calls with a frame of their own. The buffers are locked; to point a part to its index buffer,
 * that is reserved too. */
cm_status cm_part_resolve(cm_part *part, const cm_buffer *buffer, const cm_region *region);
cm_status cm_part_point_to_list(cm_part *part, cm_storage *written, const cm_queue *queue);

/* A NULL region is the whole buffer, and `stream` is NULL for a call that takes none. */
void cm_call_init(cm_call *call, cm_buffer *buffer, const cm_region *region,
                  const cm_stream *stream);
void cm_call_add_source(cm_call *call, cm_buffer *source, const cm_region *region);

/* Ends the attempt before, if any. True once the buffers are locked and `parts` resolved. */
bool cm_call_attempt(cm_call *call);

cm_status cm_call_end(const cm_call *call, const char *function);

/* The same for a call that has waited, and so can tell what a kernel found wrong with a list. */
cm_status cm_call_end_after_wait(cm_call *call, const char *function);

/* Admits a claim on `part`. Of `how`, the side, the outcome and the flags count. */
cm_status cm_call_claim(cm_call *call, const cm_part *part, cm_claim how);

/* Claims the part's index buffer on the device, if it has one. */
cm_status cm_call_claim_list(cm_call *call, const cm_part *part);

/* Claims all storages as a whole, and reserves. */
cm_status cm_call_claim_storages(cm_call *call);

/* cm_claims_reserve(), which also points the parts to their index buffers, and copies the caller's
 * lists if they lie in memory of the call's buffers. */
cm_status cm_call_reserve(cm_call *call);

/* cm_claims_fetch(), which first copies an index buffer that lies in memory the call changes. */
cm_status cm_call_fetch(cm_call *call);

/* The same, but it leaves what the call writes to a later cm_claims_fetch(). */
cm_status cm_call_fetch_reads(cm_call *call);

#endif
