/* The way to run any batch: copy by copy, with flows. Sources that may be overwritten, and those
 * that are to be combined, are first saved in temporaries beside their targets. */
#ifndef CM_BATCH_IN_TURN_H
#define CM_BATCH_IN_TURN_H

#include "batch/run.h"

cm_status cm_run_in_turn(cm_run *run);

#endif
