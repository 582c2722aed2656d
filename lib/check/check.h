/* Checking mode. The core calls it only if cm_checking(), and with the lock free. */
#ifndef CM_CHECK_CHECK_H
#define CM_CHECK_CHECK_H

#include "storage/operation.h"

/* Around each operation, while its uses are in place. The first comes once the sides exist, and
 * before anything is ordered or fetched; it may be left out if memory ran out. The second comes after
 * the commit or a failure, and may keep the blocks that the operation has retired. */
cm_status cm_check_before(cm_operation *operation);
cm_status cm_check_after(cm_operation *operation, cm_status status);

/* For an access that is being released, and is still open. Its work is pending, unless its stream
 * was not `reachable`. For a host access this must not call the back end. */
cm_status cm_check_release(cm_open *open, bool reachable);

/* Takes a handle whose life is over, in place of free(). A root still has its storage. */
void cm_check_free(cm_buffer *buffer);

/* Gives up the blocks that it keeps, and tells whether there were any; `for_good`, the handles too. */
bool cm_check_trim(bool for_good);

#endif
