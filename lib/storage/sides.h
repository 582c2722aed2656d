/* The memory of a storage's two sides, and waiting for it. */
#ifndef CM_STORAGE_SIDES_H
#define CM_STORAGE_SIDES_H

#include "storage/storage.h"

enum {
    CM_GUARD_BYTES = 64,
    CM_GUARD_VALUE = 0xA5
};

/* How large a block `capacity` needs. */
size_t cm_side_bytes(size_t capacity);

/* A block of that size for `side`, to be used on `queue`, or by the host if that is NULL. */
cm_status cm_side_take(const cm_storage *storage, cm_side side, size_t capacity,
                       const cm_queue *queue, cm_block **out);

/* A single copy is of no use unless the device can reach it. */
cm_status cm_side_require_mapped(const cm_storage *storage, const cm_block *block);

/* Whether the side is the library's own and exposed: any stream may be using it. */
bool cm_has_unseen_work(cm_storage *storage, cm_side side);

/* Waits for the device if either side is so. */
cm_status cm_await_exposed(cm_storage *storage);

#endif
