/* Blocks that nobody uses, by size and by age. A block keeps its uses while it lies here. */
#ifndef CM_MEMORY_BINS_H
#define CM_MEMORY_BINS_H

#include "base/lock.h"
#include "memory/block.h"

enum {
    CM_BINS = 8 * 42 /* eight for each doubling, up to CM_MAX_SIZE */
};

typedef struct cm_bins {
    pthread_mutex_t lock;
    atomic_size_t bytes; /* changed under the lock */
    cm_link by_age;
    cm_link spent; /* stable blocks, which only wait for their work to finish */
    cm_link by_size[CM_BLOCK_WRITE_COMBINED + 1][CM_BINS]; /* newest first */
    uint8_t demand[CM_BLOCK_WRITE_COMBINED + 1][CM_BINS];  /* for sizes that were surplus */
} cm_bins;

/* There is one for each device, and one for all shadows. */
cm_bins *cm_bins_for(cm_block_kind kind, int device);

/* The size of the block that a request gets: at most an eighth more, or 256 bytes. */
size_t cm_bins_round(size_t size);

/* Of the bin that holds a size: its place among the others, and how far apart they are there. */
size_t cm_bins_number(size_t size);
size_t cm_bins_step(size_t size);

/* The largest block that may serve a request. */
static inline size_t cm_bins_largest(size_t size)
{
    return cm_max(cm_bins_round(size), size + size / 16);
}

void cm_bins_put(cm_bins *bins, cm_block *block);

/* The newest block that fits, busy or not. All of these give NULL if there is none. */
cm_block *cm_bins_take_any(cm_bins *bins, cm_block_kind kind, size_t size);

/* A block that would not hold up work on `queue`, or the host if that is NULL; or a busy one, once
 * too many of this size have piled up. */
cm_block *cm_bins_take_for(cm_bins *bins, cm_block_kind kind, size_t size, const cm_queue *queue);

/* The oldest block, while there are more than `limit` bytes. */
cm_block *cm_bins_take_oldest(cm_bins *bins, size_t limit, bool only_idle);

/* A stable block whose work has finished. */
cm_block *cm_bins_take_spent(cm_bins *bins);

/* A block is *surplus* if it was outgrown, or has lain here while many others came and went; but no
 * longer once its size was missed after such a block had gone. If there is enough for a batch, this
 * moves those whose work has finished to `out`, a list of their `link` links. */
void cm_bins_take_surplus(cm_bins *bins, cm_link *out);
void cm_bins_forget_demand(cm_bins *bins);

/* Whether any bins may have spent blocks, and surplus ones. Whoever looks for them clears these. */
extern atomic_bool cm_bins_have_spent, cm_bins_have_surplus;

#endif
