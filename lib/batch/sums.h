/* Tables in which copies that combine are applied in the caller's order. */
#ifndef CM_BATCH_SUMS_H
#define CM_BATCH_SUMS_H

#include "batch/table.h"

/* Adds jobs for entries that combine, and whose targets have no index buffer; it reorders the list.
 * If targets overlap so deeply that the table would outgrow them, this is CM_ERROR_UNSUPPORTED,
 * with no cause noted. That never happens to a single entry. */
cm_status cm_table_add_in_order(cm_table *table, const cm_entry **entries, size_t count);

/* The finished table of a whole batch. Unless it is `ordered`, it combines with atomics. It may be
 * CM_ERROR_UNSUPPORTED, as cm_table_add_in_order() is. */
cm_status cm_table_make(cm_table *table, const cm_batch *batch, bool ordered);

#endif
