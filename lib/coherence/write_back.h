/* Bringing wrapped memory up to date when its buffer ends. That is at the last decref, or at the
 * last device release after it: a host release may not call the back end. */
#ifndef CM_COHERENCE_WRITE_BACK_H
#define CM_COHERENCE_WRITE_BACK_H

#include "storage/storage.h"

/* Whether the caller, who has the lock, must call cm_end_orphan() once it has none. Only one caller
 * is told so, and the storage lives until then. */
bool cm_write_back_is_due(cm_storage *storage);

/* For a storage that is due or over: writes back, and ends it unless host accesses keep it. */
void cm_end_orphan(cm_storage *storage);

/* For a host release that ends the storage: fails if bytes under such accesses were left out. */
cm_status cm_write_back_require_complete(const cm_storage *storage);

#endif
