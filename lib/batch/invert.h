/* Combining in order, without atomics: the targets are cut into disjoint pieces, and each piece
 * lists the copies that reach it. One thread then does all that happens to an element. */
#ifndef CM_BATCH_INVERT_H
#define CM_BATCH_INVERT_H

#include "batch/tabulate.h"

/* Adds jobs for entries that combine, and whose targets have no index buffer; it reorders the list.
 * If targets overlap so deeply that the table would outgrow them, this is CM_ERROR_UNSUPPORTED,
 * with no cause noted. That never happens to a single entry. */
cm_status cm_table_add_in_order(cm_table *table, const cm_batch *batch, const cm_entry **entries,
                                size_t count);

/* The finished table of a whole batch. Unless it is `ordered`, it combines with atomics. */
cm_status cm_table_make(cm_table *table, const cm_batch *batch, bool ordered);

#endif
