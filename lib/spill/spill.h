/* Keeping to the setting device_budget, by moving device sides to their shadows and back. */
#ifndef CM_SPILL_SPILL_H
#define CM_SPILL_SPILL_H

#include "storage/storage.h"

/* Puts the spiller in force if there is a budget, and out of force. */
void cm_spill_start(void);
void cm_spill_stop(void);

/* cm_side_provide() under a budget. A buffer for which there is no room begins spilled, since it
 * may be long until its first use. */
cm_status cm_spill_provide(cm_storage *storage);

#endif
