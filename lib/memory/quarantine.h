/* Blocks that a buffer has left, and that checking mode keeps from the cache for a while, since the
 * program may still point into them. */
#ifndef CM_MEMORY_QUARANTINE_H
#define CM_MEMORY_QUARANTINE_H

#include "memory/block.h"

enum {
    CM_QUARANTINED_PER_OWNER = 4
};

/* Gives the block that makes room for this one, or NULL. */
cm_block *cm_quarantine_add(const void *owner, cm_block *block);

/* Takes out one of that owner's, or of anyone's if it is NULL. NULL if there is none. */
cm_block *cm_quarantine_take(const void *owner);

/* Gives the owner's blocks to this thread alone, until it returns each. */
size_t cm_quarantine_borrow(const void *owner, cm_block *out[CM_QUARANTINED_PER_OWNER]);
void cm_quarantine_return(const cm_block *block);

#endif
