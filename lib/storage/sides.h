/* Putting blocks into a storage's sides, and taking them out. */
#ifndef CM_STORAGE_SIDES_H
#define CM_STORAGE_SIDES_H

#include "storage/storage.h"

cm_block_kind cm_side_kind(const cm_storage *storage, cm_side side);

/* A single copy is of no use unless the device can reach it. */
cm_status cm_side_require_mapped(const cm_storage *storage, const cm_block *block);

/* Gives a missing side `block`; or gives that to the cache, if another thread has been quicker. */
void cm_side_install(cm_storage *storage, cm_side side, cm_block *block);

/* With the lock held and the storage used exclusively: puts `block` in the side's place, and gives
 * the old one. With NULL the side goes, and the other must be up to date. */
cm_block *cm_side_replace(cm_storage *storage, cm_side side, cm_block *block);

#endif
