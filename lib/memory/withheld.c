#include "memory/withheld.h"

#include "base/fork.h"
#include "base/heap.h"
#include "base/totals.h"

#include <pthread.h>
#include <stdlib.h>

struct cm_lease {
    atomic_long holders; /* the block is one */
    bool hides_work;
    cm_block *parked; /* its block, while that is among the `leased` */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cm_link blocks, leased; /* apart, so that a review costs nothing for the latter */
static atomic_bool has_news;

cm_lease *cm_lease_take(cm_block *block)
{
    if (!block->lease && (block->lease = cm_reallocate(NULL, sizeof *block->lease)))
        *block->lease = (cm_lease){.holders = 1};
    if (block->lease)
        block->lease->holders++;
    return block->lease;
}

static void unpark(cm_block *block)
{
    cm_list_remove(&block->link);
    cm_list_append(&blocks, &block->link);
    block->lease->parked = NULL;
    has_news = true;
}

void cm_lease_return(void *held)
{
    cm_lease *lease = held;
    if (!lease || cm_forked)
        return;
    pthread_mutex_lock(&lock);
    if (lease->holders == 2 && lease->parked)
        unpark(lease->parked);
    bool is_last = --lease->holders == 0;
    pthread_mutex_unlock(&lock);
    if (is_last)
        free(lease);
}

bool cm_is_leased(const cm_block *block)
{
    return block->lease && block->lease->holders > 1;
}

void cm_lease_hide_work(cm_lease *lease)
{
    lease->hides_work = true;
}

bool cm_lease_hides_work(const cm_block *block)
{
    return block->lease && block->lease->hides_work;
}

void cm_lease_end(cm_block *block)
{
    cm_lease_return(block->lease);
    block->lease = NULL;
}

static void count(const cm_block *block, size_t change)
{
    if (block->kind != CM_BLOCK_WRAPPED && block->kind != CM_BLOCK_STAGING)
        cm_total_add(block->kind == CM_BLOCK_DEVICE ? CM_COUNT_CACHED_DEVICE_BYTES
                                                    : CM_COUNT_CACHED_HOST_BYTES,
                     change);
}

void cm_withhold(cm_block *block)
{
    count(block, block->size);
    pthread_mutex_lock(&lock);
    bool is_leased = cm_is_leased(block);
    cm_list_append(is_leased ? &leased : &blocks, &block->link);
    if (is_leased)
        block->lease->parked = block;
    else if (block->lease) /* it may have been returned just before */
        has_news = true;
    pthread_mutex_unlock(&lock);
}

bool cm_withheld_have_news(void)
{
    return has_news;
}

bool cm_withheld_any(void)
{
    pthread_mutex_lock(&lock);
    bool any = cm_list_first(&blocks) || cm_list_first(&leased);
    pthread_mutex_unlock(&lock);
    return any;
}

void cm_withheld_take(bool leased_too, cm_link *out)
{
    *out = (cm_link){0};
    pthread_mutex_lock(&lock);
    for (cm_link *link; leased_too && (link = cm_list_first(&leased));)
        unpark(CM_OWNER(link, cm_block, link));
    has_news = false;
    for (cm_link *link; (link = cm_list_first(&blocks));) {
        cm_block *block = CM_OWNER(link, cm_block, link);
        cm_list_remove(link);
        cm_list_append(out, link);
        count(block, -block->size);
    }
    pthread_mutex_unlock(&lock);
}
