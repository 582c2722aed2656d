#include "memory/disposal.h"

#include "base/error.h"
#include "memory/budget.h"
#include "memory/limits.h"
#include "memory/sources.h"
#include "memory/withheld.h"

#include <pthread.h>

#define MOST_UNSEEN_BYTES (256 * CM_MIB)

static atomic_size_t unseen_bytes;

/* Blocks under review are in no list, so a thread that is short of memory must wait for them. */
static pthread_mutex_t reviewing = PTHREAD_MUTEX_INITIALIZER;

static void dispose(cm_block *block)
{
    bool is_borrowed = block->kind == CM_BLOCK_WRAPPED && !block->owner;
    if (block->has_unseen_work || (cm_is_leased(block) && !is_borrowed)) {
        cm_withhold(block);
        return;
    }
    if (block->lease)
        cm_lease_end(block);
    if (block->kind == CM_BLOCK_WRAPPED || block->kind == CM_BLOCK_STAGING ||
        cm_block_failed_to_pin(block))
        cm_block_destroy(block);
    else
        cm_limits_keep(block);
}

/* One wait for the device serves many blocks, as long as they are small and their cache has room.
 * A leased block counts once, when its leases are back. A wrapped one goes at the next review. */
static bool has_too_many_unseen(cm_block *next)
{
    if (!next->has_unseen_work || cm_is_leased(next) || next->kind == CM_BLOCK_WRAPPED)
        return false;
    cm_lease_end(next);
    size_t share = cm_max(next->size, MOST_UNSEEN_BYTES / 16);
    return atomic_fetch_add(&unseen_bytes, share) + share > MOST_UNSEEN_BYTES ||
           !cm_limits_have_room(next) || cm_has_budget();
}

/* Wrapped blocks that may go back to their owners are left in `wrapped`. */
static cm_status sort_out(cm_reach reach, bool waits, cm_link *wrapped)
{
    cm_status status = CM_OK;
    cm_link blocks;
    bool has_waited_for_everything = false;
    cm_withheld_take(reach == CM_LEASES_TOO, &blocks);
    for (cm_link *link = cm_list_first(&blocks); link && !waits;
         link = cm_list_next(&blocks, link)) {
        cm_block *block = CM_OWNER(link, cm_block, link);
        waits = block->lease && has_too_many_unseen(block);
    }
    if (waits)
        unseen_bytes = 0;
    for (cm_link *link; (link = cm_list_first(&blocks));) {
        cm_block *block = CM_OWNER(link, cm_block, link);
        cm_list_remove(link);
        if (cm_is_leased(block)) {
            block->has_unseen_work = true;
            cm_lease_end(block);
        }
        block->has_unseen_work &= !has_waited_for_everything;
        bool sees = waits && block->has_unseen_work;
        cm_status waited = waits ? cm_block_await(block) : CM_OK;
        has_waited_for_everything |= sees && waited == CM_OK;
        status = cm_first_failure(status, waited);
        if (waited != CM_OK || (reach == CM_MEMORY_ONLY && block->kind == CM_BLOCK_WRAPPED))
            cm_withhold(block);
        else if (block->kind == CM_BLOCK_WRAPPED)
            cm_list_append(wrapped, link);
        else
            dispose(block);
    }
    return status;
}

/* An on_free may call the library, so it runs with no lock held. */
cm_status cm_review(cm_reach reach, bool waits)
{
    cm_status status = CM_OK;
    cm_link wrapped = {0};
    if ((waits ? pthread_mutex_lock : pthread_mutex_trylock)(&reviewing) == 0) {
        status = sort_out(reach, waits, &wrapped);
        pthread_mutex_unlock(&reviewing);
    }
    for (cm_link *link; (link = cm_list_first(&wrapped));) {
        cm_list_remove(link);
        status = cm_first_failure(status, cm_block_destroy(CM_OWNER(link, cm_block, link)));
    }
    return status;
}

void cm_dispose(cm_block *block)
{
    block->has_unseen_work |= cm_lease_hides_work(block);
    bool is_due = has_too_many_unseen(block);
    dispose(block);
    if (is_due)
        cm_review(CM_MEMORY_ONLY, true);
}
