#include "memory/bins.h"

#include "base/settings.h"
#include "base/totals.h"

#include <string.h>

#define COARSEST_STEP (2 * CM_MIB)
#define SMALLEST_SURPLUS (16 * CM_MIB)

enum {
    LOOKS = 64, /* at what is known already */
    PROBES = 4, /* each costs an event query */
    LONG_IDLE = 1024,
    MOST_SURPLUS_BLOCKS = 1024,
};

/* What is known of a bin's size. */
enum {
    UNKNOWN,
    WAS_SURPLUS,
    IS_WANTED
};

atomic_bool cm_bins_have_spent, cm_bins_have_surplus;

/* Counts the blocks that have come to any bins. It may miss some. */
static _Atomic uint64_t clock_time;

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

size_t cm_bins_step(size_t size)
{
    return (size_t)1 << step_bits(size);
}

size_t cm_bins_round(size_t size)
{
    size_t mask = cm_min(cm_bins_step(size), COARSEST_STEP) - 1;
    return (cm_max(size, 1) + mask) & ~mask;
}

static size_t row_for(cm_block_kind kind)
{
    return kind <= CM_BLOCK_WRITE_COMBINED ? kind : 0;
}

size_t cm_bins_number(size_t size)
{
    int bits = step_bits(size);
    return 8 * (size_t)(bits - 8) + ((cm_max(size, 1) - 1) >> bits);
}

static cm_link *bin_for(cm_bins *bins, cm_block_kind kind, size_t size)
{
    return &bins->by_size[row_for(kind)][cm_bins_number(size)];
}

static uint8_t *demand_for(cm_bins *bins, cm_block_kind kind, size_t size)
{
    return &bins->demand[row_for(kind)][cm_bins_number(size)];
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
    uint64_t now = atomic_load_explicit(&clock_time, memory_order_relaxed) + 1;
    atomic_store_explicit(&clock_time, now, memory_order_relaxed);
    bool is_spent = cm_block_is_stable(block), is_outgrown = block->is_outgrown;
    block->cached_at = is_outgrown ? now - LONG_IDLE : now;
    block->is_outgrown = false;

    pthread_mutex_lock(&bins->lock);
    cm_list_prepend(is_spent ? &bins->spent : bin_for(bins, block->kind, block->size),
                    &block->link);
    (is_outgrown ? cm_list_prepend : cm_list_append)(&bins->by_age, &block->by_age);
    count(bins, block, block->size);
    pthread_mutex_unlock(&bins->lock);
    if (is_spent)
        cm_bins_have_spent = true;
    if (is_outgrown || now % (LONG_IDLE / 4) == 0)
        cm_bins_have_surplus = true;
}

static void remove_block(cm_bins *bins, cm_block *block)
{
    cm_list_remove(&block->link);
    cm_list_remove(&block->by_age);
    count(bins, block, -block->size);
}

static cm_block *remove_and_unlock(cm_bins *bins, cm_block *block)
{
    if (block)
        remove_block(bins, block);
    pthread_mutex_unlock(&bins->lock);
    return block;
}

/* Puts up to `most` blocks with one of the `sizes` into `found`, and gives their number. */
static size_t find_in(const cm_link *bin, cm_span sizes, cm_block **found, size_t most)
{
    size_t count = 0;
    for (cm_link *link = cm_list_first(bin); link && count < most; link = cm_list_next(bin, link)) {
        cm_block *block = CM_OWNER(link, cm_block, link);
        if (block->size >= sizes.start && block->size < sizes.end)
            found[count++] = block;
    }
    return count;
}

/* The same for blocks that fit, newest first. A larger block is the last resort, since the size
 * that it was made for may be asked for next. */
static size_t find_fitting(cm_bins *bins, cm_block_kind kind, size_t size, cm_block **found,
                           size_t most)
{
    size_t rounded = cm_bins_round(size);
    const cm_link *bin = bin_for(bins, kind, rounded);
    size_t count = find_in(bin, (cm_span){size, rounded + 1}, found, most);
    if (count == 0 && rounded > 16 * COARSEST_STEP) { /* here a bin holds several sizes */
        cm_span larger = {rounded, cm_bins_largest(size) + 1};
        count = find_in(bin, larger, found, most);
        count += find_in(bin + 1, larger, found + count, most - count);
    }
    if (count == 0 && *demand_for(bins, kind, rounded) == WAS_SURPLUS)
        *demand_for(bins, kind, rounded) = IS_WANTED;
    return count;
}

cm_block *cm_bins_take_any(cm_bins *bins, cm_block_kind kind, size_t size)
{
    cm_block *block = NULL;
    pthread_mutex_lock(&bins->lock);
    find_fitting(bins, kind, size, &block, 1);
    return remove_and_unlock(bins, block);
}

static cm_block *choose(cm_block **fitting, size_t count, const cm_queue *queue)
{
    for (size_t i = 0; i < count; i++)
        if (cm_pending_precedes(&fitting[i]->pending, queue) || cm_pending_is_done(&fitting[i]->pending))
            return fitting[i];

    /* Ask about the oldest few, and the newest. */
    size_t awaitable = 0;
    cm_block *oldest = NULL;
    for (size_t i = count; i-- > 0;) {
        if ((count - i < PROBES || i == 0) && cm_pending_is_done(&fitting[i]->pending))
            return fitting[i];
        const cm_pending *uses = &fitting[i]->pending;
        if (uses->count > 0 && uses->items[uses->count - 1].event->handle && awaitable++ == 0)
            oldest = fitting[i];
    }
    bool too_many = awaitable >= 16 || (awaitable >= 4 && awaitable * oldest->size >= 64 * CM_MIB);
    return too_many ? oldest : NULL;
}

cm_block *cm_bins_take_for(cm_bins *bins, cm_block_kind kind, size_t size, const cm_queue *queue)
{
    cm_block *fitting[LOOKS];
    pthread_mutex_lock(&bins->lock);
    size_t count = find_fitting(bins, kind, size, fitting, LOOKS);
    return remove_and_unlock(bins, choose(fitting, count, queue));
}

/* A busy block goes to the back, so that finished ones behind it get their turn. */
cm_block *cm_bins_take_oldest(cm_bins *bins, size_t limit, bool only_idle)
{
    pthread_mutex_lock(&bins->lock);
    const cm_link *last = cm_list_last(&bins->by_age);
    for (int looks = 0, probes = 0; bins->bytes > limit && looks < LOOKS; looks++) {
        cm_link *link = bins->by_age.next;
        cm_block *block = CM_OWNER(link, cm_block, by_age);
        if (!only_idle || cm_pending_is_done(&block->pending) ||
            (probes++ < 4 * PROBES && cm_pending_is_done(&block->pending)))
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
    pthread_mutex_lock(&bins->lock);
    const cm_link *first = cm_list_first(&bins->spent);
    for (int probes = 0; first && probes < PROBES; probes++) {
        cm_link *link = cm_list_last(&bins->spent);
        cm_block *block = CM_OWNER(link, cm_block, link);
        if (cm_pending_is_done(&block->pending))
            return remove_and_unlock(bins, block);
        cm_list_remove(link);
        cm_list_prepend(&bins->spent, link);
        if (link == first)
            break;
    }
    if (first)
        cm_bins_have_spent = true;
    return remove_and_unlock(bins, NULL);
}

static bool is_old(const cm_link *by_age)
{
    return by_age &&
           (int64_t)(clock_time - CM_OWNER(by_age, cm_block, by_age)->cached_at) >= LONG_IDLE;
}

/* Gives the bytes of surplus among the oldest blocks, and takes what it can if there is an `out`.
 */
static size_t sift_oldest(cm_bins *bins, cm_link *out)
{
    size_t bytes = 0;
    cm_link *link = cm_list_first(&bins->by_age);
    for (int looks = 0, busy = 0; is_old(link) && looks < MOST_SURPLUS_BLOCKS && busy < PROBES;
         looks++) {
        cm_block *block = CM_OWNER(link, cm_block, by_age);
        link = cm_list_next(&bins->by_age, link);
        if (cm_block_is_stable(block) || *demand_for(bins, block->kind, block->size) == IS_WANTED)
            continue;
        bytes += block->size;
        if (out && cm_pending_is_done(&block->pending)) {
            *demand_for(bins, block->kind, block->size) = WAS_SURPLUS;
            remove_block(bins, block);
            cm_list_append(out, &block->link);
        } else if (out) {
            busy++;
        }
    }
    return bytes;
}

void cm_bins_take_surplus(cm_bins *bins, cm_link *out)
{
    pthread_mutex_lock(&bins->lock);
    if (sift_oldest(bins, NULL) >= SMALLEST_SURPLUS) {
        sift_oldest(bins, out);
        cm_bins_have_surplus = true; /* some may have been busy */
    }
    pthread_mutex_unlock(&bins->lock);
}

void cm_bins_forget_demand(cm_bins *bins)
{
    pthread_mutex_lock(&bins->lock);
    memset(bins->demand, UNKNOWN, sizeof bins->demand);
    pthread_mutex_unlock(&bins->lock);
}
