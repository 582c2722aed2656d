/* Where buffers get their blocks, and return them. A block may come with uses, which the taker
 * orders like its own. Any of these calls may pause. */
#ifndef CM_MEMORY_CACHE_H
#define CM_MEMORY_CACHE_H

#include "memory/bins.h"
#include "memory/limits.h"

/* For a taker that does not know its stream yet. This asks about no events. */
cm_status cm_cache_take_any(cm_block_kind kind, int device, size_t size, cm_block **out);

/* For work on `queue`, or for the host if that is NULL. */
cm_status cm_cache_take(cm_block_kind kind, int device, size_t size, const cm_queue *queue,
                        cm_block **out);

/* The same for a taker that can do without: NULL rather than a wait for memory. */
cm_block *cm_cache_try_take(cm_block_kind kind, int device, size_t size, const cm_queue *queue);

/* cm_block_extend() and cm_block_cut() for a block in use. */
cm_status cm_cache_extend(cm_block *block, size_t size);
void cm_cache_cut(cm_block *block, size_t size);

void cm_cache_give(cm_block *block); /* NULL is fine */

/* These two may call an on_free, so no call may be under way on this thread. The first takes back
 * what graphs have let go of. The second frees all it can, and with `for_good` also what they hold.
 */
void cm_cache_tidy(void);
cm_status cm_cache_trim(bool for_good);

/* For the end of a call that has waited, or left blocks behind: frees what is no longer wanted. */
static inline cm_status cm_cache_tidy_after(cm_status status)
{
    if (status == CM_OK)
        cm_cache_free_surplus();
    return status;
}

#endif
