/* Where a block goes that is no longer in use: to a cache, back to its source, or among the
 * withheld ones until a review finds that nothing else can reach it. Both calls may pause. */
#ifndef CM_MEMORY_DISPOSAL_H
#define CM_MEMORY_DISPOSAL_H

#include "memory/block.h"

void cm_dispose(cm_block *block);

/* What a review of the withheld blocks may do. Each includes those before it. */
typedef enum cm_reach {
    CM_MEMORY_ONLY, /* a call is under way, so no on_free may run */
    CM_OWNERS_TOO,
    CM_LEASES_TOO,
} cm_reach;

/* Without `waits`, it gives way to one under way, and waits only if the leases that came back have
 * left too many blocks with unseen work. */
cm_status cm_review(cm_reach reach, bool waits);

#endif
