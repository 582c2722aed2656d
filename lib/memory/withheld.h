/* Blocks that their buffers have given up, but that may be neither reused nor freed yet: a caller's
 * graph, or a tensor, has a *lease* on them, they were exposed, or a wait for their work has
 * failed. They count as cached. */
#ifndef CM_MEMORY_WITHHELD_H
#define CM_MEMORY_WITHHELD_H

#include "memory/block.h"

typedef struct cm_lease cm_lease;

/* Needs the lock of the block's storage. NULL if memory runs out. */
cm_lease *cm_lease_take(cm_block *block);

/* From any thread, at any time, also after the runtime has stopped. NULL is fine. */
void cm_lease_return(void *lease);

bool cm_is_leased(const cm_block *block);

/* Notes, under the storage's lock, that a holder's work may outlast its lease, unlike a graph's. */
void cm_lease_hide_work(cm_lease *lease);
bool cm_lease_hides_work(const cm_block *block);

/* Makes the block forget its leases. */
void cm_lease_end(cm_block *block);

void cm_withhold(cm_block *block);

/* Whether the last lease on one has been returned since the blocks were last taken. */
bool cm_withheld_have_news(void);

bool cm_withheld_any(void);

/* Moves them to `out`, a list of their `link` links. */
void cm_withheld_take(bool leased_too, cm_link *out);

#endif
