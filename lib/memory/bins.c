#include "memory/bins.h"

#include "base/settings.h"
#include "base/totals.h"

#define COARSEST_STEP (2 * CM_MIB)

enum {
    LOOKS = 64, /* at what is known already */
    PROBES = 4, /* each costs an event query */
};

atomic_size_t cm_bins_spent;

cm_bins *cm_bins_for(cm_block_kind kind, int device)
{
    static cm_bins shadows, devices[CM_MAX_DEVICES];
    return kind == CM_BLOCK_DEVICE ? &devices[device] : &shadows;
}

/* The distance between bins at this size is 2 to the power of this. */
static int step_bits(size_t size)
{
    return 60 - __builtin_clzll(cm_max(size, 8 * CM_ALIGNMENT + 1) - 1);
}

size_t cm_bins_round(size_t size)
{
    size_t mask = cm_min((size_t)1 << step_bits(size), COARSEST_STEP) - 1;
    return (cm_max(size, 1) + mask) & ~mask;
}

static cm_link *bin_for(cm_bins *bins, cm_block_kind kind, size_t size)
{
    int bits = step_bits(size);
    size_t number = 8 * (size_t)(bits - 8) + ((cm_max(size, 1) - 1) >> bits);
    return &bins->by_size[kind <= CM_BLOCK_WRITE_COMBINED ? kind : 0][number];
}

static void count(cm_bins *bins, const cm_block *block, size_t change)
{
    atomic_store_explicit(&bins->bytes, bins->bytes + change, memory_order_relaxed);
    cm_total_add(block->kind == CM_BLOCK_DEVICE ? CM_COUNT_CACHED_DEVICE_BYTES
                                                : CM_COUNT_CACHED_HOST_BYTES,
                 change);
}

void cm_bins_put(cm_bins *bins, cm_block *block)
{
    cm_mutex_lock(&bins->lock);
    if (cm_block_is_stable(block)) {
        cm_list_append(&bins->spent, &block->in_bin);
        cm_bins_spent++;
    } else {
        cm_list_prepend(bin_for(bins, block->kind, block->size), &block->in_bin);
    }
    cm_list_append(&bins->by_age, &block->by_age);
    count(bins, block, block->size);
    cm_mutex_unlock(&bins->lock);
}

static cm_block *remove_and_unlock(cm_bins *bins, cm_block *block)
{
    if (block) {
        cm_list_remove(&block->in_bin);
        cm_list_remove(&block->by_age);
        count(bins, block, -block->size);
        if (cm_block_is_stable(block))
            cm_bins_spent--;
    }
    cm_mutex_unlock(&bins->lock);
    return block;
}

/* Puts up to `most` blocks that fit into `found`, newest first, and gives their number. */
static size_t find_fitting(cm_bins *bins, cm_block_kind kind, size_t size, cm_block **found,
                           size_t most)
{
    size_t rounded = cm_bins_round(size), largest = cm_max(rounded, size + size / 8), count = 0;
    cm_link *first = bin_for(bins, kind, rounded);
    cm_link *last = first + (rounded > 16 * COARSEST_STEP); /* here a bin holds several sizes */
    for (const cm_link *bin = first; bin <= last; bin++)
        for (cm_link *link = cm_list_first(bin); link && count < most;
             link = cm_list_next(bin, link)) {
            cm_block *block = CM_OWNER(link, cm_block, in_bin);
            if (block->size >= size && block->size <= largest)
                found[count++] = block;
        }
    return count;
}

cm_block *cm_bins_take_any(cm_bins *bins, cm_block_kind kind, size_t size)
{
    cm_block *block = NULL;
    cm_mutex_lock(&bins->lock);
    find_fitting(bins, kind, size, &block, 1);
    return remove_and_unlock(bins, block);
}

static cm_block *choose(cm_block **fitting, size_t count, const cm_queue *queue)
{
    for (size_t i = 0; i < count; i++)
        if (cm_uses_precede(&fitting[i]->uses, queue) || cm_uses_prune(&fitting[i]->uses))
            return fitting[i];

    /* Ask about the oldest few, and the newest. */
    size_t awaitable = 0;
    cm_block *oldest = NULL;
    for (size_t i = count; i-- > 0;) {
        if ((count - i < PROBES || i == 0) && cm_uses_are_done(&fitting[i]->uses))
            return fitting[i];
        const cm_uses *uses = &fitting[i]->uses;
        if (uses->count > 0 && uses->items[uses->count - 1].fence->event && awaitable++ == 0)
            oldest = fitting[i];
    }
    bool too_many = awaitable >= 16 || (awaitable >= 4 && awaitable * oldest->size >= 64 * CM_MIB);
    return too_many ? oldest : NULL;
}

cm_block *cm_bins_take_for(cm_bins *bins, cm_block_kind kind, size_t size, const cm_queue *queue)
{
    cm_block *fitting[LOOKS];
    cm_mutex_lock(&bins->lock);
    size_t count = find_fitting(bins, kind, size, fitting, LOOKS);
    return remove_and_unlock(bins, choose(fitting, count, queue));
}

/* A busy block goes to the back, so that finished ones behind it get their turn. */
cm_block *cm_bins_take_oldest(cm_bins *bins, size_t limit, bool only_idle)
{
    cm_mutex_lock(&bins->lock);
    const cm_link *last = cm_list_last(&bins->by_age);
    for (int looks = 0, probes = 0; bins->bytes > limit && looks < LOOKS; looks++) {
        cm_link *link = bins->by_age.next;
        cm_block *block = CM_OWNER(link, cm_block, by_age);
        if (!only_idle || cm_uses_prune(&block->uses) ||
            (probes++ < 4 * PROBES && cm_uses_are_done(&block->uses)))
            return remove_and_unlock(bins, block);
        cm_list_remove(link);
        cm_list_append(&bins->by_age, link);
        if (link == last)
            break;
    }
    return remove_and_unlock(bins, NULL);
}

cm_block *cm_bins_take_spent(cm_bins *bins)
{
    cm_mutex_lock(&bins->lock);
    const cm_link *last = cm_list_last(&bins->spent);
    for (int probes = 0; last && probes < PROBES; probes++) {
        cm_link *link = bins->spent.next;
        cm_block *block = CM_OWNER(link, cm_block, in_bin);
        if (cm_uses_are_done(&block->uses))
            return remove_and_unlock(bins, block);
        cm_list_remove(link);
        cm_list_append(&bins->spent, link);
        if (link == last)
            break;
    }
    return remove_and_unlock(bins, NULL);
}
