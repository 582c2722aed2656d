/* Batches, plans and columns, until they have been rewritten as operations. */
#include "base/error.h"

#include <cmbuffer/batch.h>
#include <cmbuffer/columns.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define REFUSE return cm_publish(cm_fail(CM_ERROR_UNSUPPORTED, "not yet rewritten"), __func__, NULL)

cm_status cm_copy_all(const cm_copy *copies, size_t count, cm_stream stream) { REFUSE; }
cm_status cm_plan_create(const cm_copy *copies, size_t count, cm_plan **out) { REFUSE; }
cm_status cm_plan_run(cm_plan *plan, cm_stream stream) { REFUSE; }
void cm_plan_destroy(cm_plan *plan) {}
cm_status cm_columns_resize(const cm_column *columns, size_t count, size_t records, cm_stream stream) { REFUSE; }
cm_status cm_columns_select(const cm_column *columns, size_t count, cm_region list, cm_stream stream) { REFUSE; }
cm_status cm_columns_remove(const cm_column *columns, size_t count, cm_region list, cm_stream stream) { REFUSE; }
