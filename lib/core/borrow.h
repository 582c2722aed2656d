/* The memory that an operation gets: the sides that its storages lack, and blocks that it borrows.
 * Under a budget, any of this may spill other storages. */
#ifndef CM_CORE_BORROW_H
#define CM_CORE_BORROW_H

#include "storage/operation.h"

/* Makes sure that `side` has a block that stays. `queue` is where it will be used, or NULL. */
cm_status cm_ensure_side(cm_storage *storage, cm_side side, const cm_queue *queue);

/* For the stage `prepare`: a block that is ready for work on the operation's queue, or on the
 * calling thread. That work is recorded on it, and it goes back when the operation ends. */
cm_status cm_borrow(cm_operation *operation, cm_block_kind kind, int device, size_t size,
                    bool by_cpu, cm_block **out);

/* The same, for a block that could be `side` of the storage at that capacity. */
cm_status cm_borrow_side(cm_operation *operation, const cm_storage *storage, cm_side side,
                         size_t capacity, bool by_cpu, cm_block **out);

/* For the stage `commit`: makes `block` the storage's side, or with NULL takes that side away. The
 * block was borrowed, or another storage has just left it. The old one goes back in its place. */
void cm_exchange_side(cm_operation *operation, cm_storage *storage, cm_side side, cm_block *block);

void cm_give_back_borrowed(cm_operation *operation);

#endif
