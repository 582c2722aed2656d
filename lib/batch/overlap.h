/* Refusing a batch in which two copies write one byte, unless both combine alike. */
#ifndef CM_BATCH_OVERLAP_H
#define CM_BATCH_OVERLAP_H

#include "batch/batch.h"

/* It cannot see the targets that an index buffer picks. */
cm_status cm_batch_refuse_overlap(const cm_batch *batch, cm_culprit *culprit);

#endif
