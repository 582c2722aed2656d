/* Waiting for a buffer's work, for calls that return only when theirs is done. */
#ifndef CM_CORE_PROGRESS_H
#define CM_CORE_PROGRESS_H

#include "storage/storage.h"

/* Waits until `side` holds what has been queued for `region`. */
cm_status cm_await_writes(cm_buffer *buffer, const cm_region *region, cm_side side);

/* After a wait: fails once if a kernel that was to write the buffer has found its index buffer bad.
 */
cm_status cm_report_list_error(const cm_buffer *buffer);

#endif
