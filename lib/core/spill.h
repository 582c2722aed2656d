/* Keeping to the setting device_budget, by moving device sides to their shadows and back. */
#ifndef CM_CORE_SPILL_H
#define CM_CORE_SPILL_H

#include "storage/operation.h"

/* cm_cache_take() and cm_cache_extend(), which under a budget spill what they must. They are for an
 * operation that is running. Storages that it or any other is using are never spilled. */
cm_status cm_take_block(cm_block_kind kind, int device, size_t size, const cm_queue *queue,
                        cm_block **out);
cm_status cm_extend_block(cm_block *block, size_t size);

/* The rest is only for a process with a budget. */

/* Gives a new storage its device side if there is room. Otherwise it begins spilled, since its
 * first use may be far off. */
cm_status cm_spill_provide(cm_storage *storage);

/* For an operation that has failed although it ran alone. If it found too little to spill, this
 * spills the operation's own storages too, and tells whether another attempt is worth it. If not,
 * the noted cause is left alone. */
bool cm_spill_all(void);

/* With the lock held, at the end of an operation, while its uses are still in place. */
void cm_spill_note(const cm_operation *operation, cm_status status);

/* After an operation: starts bringing back what is about to be used. */
void cm_spill_look_ahead(int device);

/* The first step in ending a storage. If it gives true, other threads may wait for the device
 * block, and the caller makes the second call once it has given that back. */
bool cm_spill_forget(cm_storage *storage);
void cm_spill_note_given_back(void);

#endif
