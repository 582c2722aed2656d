/* Checking mode. The core calls it only if cm_checking(), and with the lock free. In this mode no
 * two operations use one storage at the same time. */
#ifndef CM_CHECK_CHECK_H
#define CM_CHECK_CHECK_H

#include "storage/operation.h"

/* Around each operation, while its uses are in place. The first comes once the sides exist, and
 * before anything is ordered or fetched; it may be left out if memory ran out. The second comes
 * after the commit or a failure, and may keep the blocks that the operation has retired. */
cm_status cm_check_before(cm_operation *operation);
void cm_check_after(cm_operation *operation, cm_status status);

enum {
    CM_MOST_CHECKED_RELEASES = 16
};

/* For accesses that are being released, and are still open. Those on the device share a stream, and
 * their work is pending, unless that was not `reachable`. If all are on the host, this neither
 * calls the back end nor waits for an operation. A failure is about opens[*culprit]. */
cm_status cm_check_release(cm_open *const *opens, size_t count, bool reachable, size_t *culprit);

/* Takes a handle whose life is over, in place of free(). A root still has its storage. */
void cm_check_free(cm_buffer *buffer);

/* Gives up the blocks that it keeps, and tells whether there were any; `for_good`, the handles too.
 */
bool cm_check_trim(bool for_good);

/* The same for its own device memory, which no budget counts: for a device that is really full. */
bool cm_check_free_references(void);

#endif
