/* The work of a select or a remove, once it has its memory and its columns are up to date. */
#ifndef CM_BATCH_COLUMNS_MOVES_H
#define CM_BATCH_COLUMNS_MOVES_H

#include "batch/columns_call.h"

/* Queues the device's share, and records it with one event. */
cm_status cm_columns_move_on_device(cm_columns_call *call);

/* Does the host's share, whose blocks have no queued work left. */
void cm_columns_move_on_host(const cm_columns_call *call);

#endif
