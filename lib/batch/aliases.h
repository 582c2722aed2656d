/* Wrapping lets two buffers share memory, which a batch cannot tell from its handles. */
#ifndef CM_BATCH_ALIASES_H
#define CM_BATCH_ALIASES_H

#include "batch/run.h"

/* Sets `shares_memory`, and refuses an index list that a target would overwrite that way. */
cm_status cm_run_find_aliases(cm_run *run);

#endif
