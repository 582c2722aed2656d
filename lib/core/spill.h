/* Keeping to the setting device_budget, by moving device sides to their shadows and back. */
#ifndef CM_CORE_SPILL_H
#define CM_CORE_SPILL_H

#include "storage/operation.h"

/* cm_cache_take() and cm_cache_extend(), which under a budget spill what they must. Storages that
 * operations are using, the caller's included, are never spilled. */
cm_status cm_take_block(cm_block_kind kind, int device, size_t size, const cm_queue *queue,
                        cm_block **out);
cm_status cm_extend_block(cm_block *block, size_t size);

/* The rest is only for a process with a budget. */

/* Whether a block of that size can be had without spilling. */
bool cm_spill_has_room(int device, size_t size);

/* Spills all that can be spilled, and tells whether there was any. It leaves the noted cause alone.
 */
bool cm_spill_all(void);

/* After an operation: starts bringing back what is about to be used. */
void cm_spill_look_ahead(int device);

/* ---- With the lock held ---- */

/* Takes in a new storage, and forgets one that ends. */
cm_status cm_spill_add(cm_storage *storage);
void cm_spill_forget(cm_storage *storage);

/* At the end of an operation, while its uses are still in place. */
void cm_spill_note(const cm_operation *operation, cm_status status);

#endif
