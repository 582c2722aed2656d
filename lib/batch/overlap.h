/* Finding where the copies of a batch overlap. */
#ifndef CM_BATCH_OVERLAP_H
#define CM_BATCH_OVERLAP_H

#include "batch/batch.h"

/* Completes a new batch. It refuses two copies that write one byte and an index buffer within a
 * target, and marks the entries whose sources are overwritten. */
cm_status cm_batch_find_overlaps(cm_batch *batch, cm_culprit *culprit);

#endif
