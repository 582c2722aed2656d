/* What batches and columns tell a step's observer. Each function is for a call that cm_observing()
 * has found observed, and gives its operands again, with any stand-ins, in memory to be freed. */
#ifndef CM_BATCH_OBSERVED_H
#define CM_BATCH_OBSERVED_H

#include "batch/batch.h"

#include <cmbuffer/columns.h>

cm_status cm_observe_copies(const cm_copy *copies, size_t count, cm_stream stream, cm_copy **out);

cm_status cm_observe_plan(const cm_batch *batch, cm_token_slot *token, cm_stream stream,
                          cm_member **out);

/* For a select by an index buffer, which is replaced in `list`. */
cm_status cm_observe_select(const cm_column *columns, size_t count, cm_region *list,
                            cm_stream stream, cm_column **out);

#endif
