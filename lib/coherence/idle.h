/* The short way for accesses that are *idle*: they need no memory, no transfer, no wait and no
 * turn. In a time step nearly all are, and a launch has time for no more than this. Each call here
 * does all or nothing, and false leaves the work, and any refusal, to the long way of claims.h. */
#ifndef CM_COHERENCE_IDLE_H
#define CM_COHERENCE_IDLE_H

#include "track/stamp.h"

#include <cmbuffer/access.h>

bool cm_idle_acquire_host(const cm_buffer *buffer, const cm_region *range, cm_intent intent,
                          cm_access *out);
bool cm_idle_release_host(const cm_access *access);

/* Even if this fails, it may have identified the stream. If not, the queue's id is 0. */
bool cm_idle_acquire(const cm_request *requests, size_t count, cm_stream stream, cm_queue *queue,
                     cm_access *out);

/* If this succeeds, the accesses are zeroed, and a bad status has been published for `function`. */
bool cm_idle_release(cm_access *accesses, size_t count, const char *function, cm_status *status);

#endif
