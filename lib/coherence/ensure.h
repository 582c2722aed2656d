/* Making a side when it is first needed. */
#ifndef CM_COHERENCE_ENSURE_H
#define CM_COHERENCE_ENSURE_H

#include "storage/storage.h"

/* Gives a new buffer its device side, before the stream that will use it is known. */
cm_status cm_side_provide(cm_storage *storage);

/* Makes sure that `side` has a block that stays. `queue` is where it will be used, or NULL. */
cm_status cm_side_ensure(cm_storage *storage, cm_side side, const cm_queue *queue);

#endif
