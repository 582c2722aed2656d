/* Memory that the library did not allocate: wrapped, or from the caller's allocator. */
#ifndef CM_MEMORY_FOREIGN_H
#define CM_MEMORY_FOREIGN_H

#include "memory/block.h"

/* Sets the place of a block whose size and device are set. Failing to pin is no error. */
cm_status cm_foreign_attach(cm_block *block, cm_side side, void *memory, bool pin);
void cm_foreign_detach(cm_block *block);

#endif
