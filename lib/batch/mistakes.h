/* Checking mode's look at a batch. */
#ifndef CM_BATCH_MISTAKES_H
#define CM_BATCH_MISTAKES_H

#include "batch/run.h"

/* Finds reads of bytes that were never written, bad indices, and bytes that are written twice. */
cm_status cm_run_check(cm_run *run);

#endif
