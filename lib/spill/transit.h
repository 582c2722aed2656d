/* Moving a storage that is in transit, on streams of the library's and without waiting for them.
 * Both calls end the transit, and do nothing if another call has come between. */
#ifndef CM_SPILL_TRANSIT_H
#define CM_SPILL_TRANSIT_H

#include "spill/forecast.h"

/* Takes the device side. `*block` gets it, still in use and with its queued work, or NULL. */
cm_status cm_transit_out(cm_storage *storage, cm_block **block);

/* Gives it the block that `find` finds, if any, and starts the upload if that is wanted. */
typedef cm_block *cm_block_finder(int device, size_t size, const cm_queue *queue);
void cm_transit_in(cm_storage *storage, cm_want want, cm_block_finder *find);

#endif
