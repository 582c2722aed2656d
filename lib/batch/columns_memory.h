/* The memory that a column call needs, all of which it gets before a byte moves. */
#ifndef CM_BATCH_COLUMNS_MEMORY_H
#define CM_BATCH_COLUMNS_MEMORY_H

#include "batch/columns_call.h"

/* Finds each column its source and target, and room for the list. */
cm_status cm_columns_take_memory(cm_columns_call *call);

/* After a failure, while the call still has its claims. */
void cm_columns_undo_growth(cm_columns_call *call);

/* Once all columns have moved: the column gets its new blocks, and the call its old ones. */
void cm_columns_settle_memory(cm_column_work *work);

/* Gives back what the call took, or what took its place. This needs no lock. */
void cm_columns_give_memory(cm_columns_call *call);

#endif
