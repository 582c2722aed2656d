/* A block is one piece of memory, with the queued work that still touches it. That work stays with
 * the block when it changes hands, so dropping a buffer and making another waits for nothing. */
#ifndef CM_MEMORY_BLOCK_H
#define CM_MEMORY_BLOCK_H

#include "base/heap.h"
#include "base/sizes.h"
#include "base/totals.h"
#include "queue/pending.h"

#include <cmbuffer/buffer.h>

typedef enum cm_block_kind {
    CM_BLOCK_PINNED, /* or pageable after all, if pinning fails */
    CM_BLOCK_PAGEABLE,
    CM_BLOCK_WRITE_COMBINED,
    CM_BLOCK_STAGING, /* pinned, for the library's own use */
    CM_BLOCK_DEVICE,
    CM_BLOCK_WRAPPED,
} cm_block_kind;

typedef struct cm_owner {
    cm_free_fn *on_free;
    void *user;
} cm_owner;

typedef struct cm_block {
    cm_place place;
    cm_pending pending;
    size_t size;
    cm_link link;       /* for whoever has the block */
    cm_link by_age;     /* in its cache */
    uint64_t cached_at; /* by the caches' clock */
    union {
        struct cm_slab *slab;               /* if it is in one */
        cm_owner *owner;                    /* of wrapped memory, unless it is borrowed */
        struct cm_reservation *reservation; /* of a stable block, whose size is what is mapped */
    };
    cm_span *registration;  /* if the library pinned another's memory */
    struct cm_lease *lease; /* once a graph or a tensor has used it */
    int device;             /* whose context got the memory */
    uint8_t kind;
    bool adopted;
    bool is_in_slab;
    bool is_outgrown;     /* its buffer has left it for one of another size */
    bool is_unwanted;     /* its cache will free it once its work has finished */
    bool has_unseen_work; /* it was exposed, and the device has yet to be waited for */
} cm_block;

static inline bool cm_block_is_stable(const cm_block *block)
{
    return block->kind == CM_BLOCK_DEVICE && !block->is_in_slab && block->reservation;
}

static inline bool cm_block_failed_to_pin(const cm_block *block)
{
    return block->kind == CM_BLOCK_PINNED && !block->place.mapped;
}

/* With the lock held. NULL is fine, and no queued work ever touches pageable memory. */
static inline void cm_block_add_work(cm_block *block, const cm_footprint *bytes, bool writes,
                                     cm_event *event, uint64_t ordered_at)
{
    if (block && block->place.mapped)
        cm_pending_add(&block->pending, bytes, writes, event, ordered_at);
}

/* Takes the first block off a list of `link` links, or gives NULL. */
static inline cm_block *cm_blocks_pop(cm_link *blocks)
{
    cm_link *first = cm_list_first(blocks);
    if (!first)
        return NULL;
    cm_list_remove(first);
    return CM_OWNER(first, cm_block, link);
}

/* With the lock held: counts `change` more bytes of a block as cached, or fewer if it is negated.
 */
static inline void cm_block_count_cached(const cm_block *block, size_t change)
{
    cm_total_add_under_lock(block->kind == CM_BLOCK_DEVICE ? CM_COUNT_CACHED_DEVICE_BYTES
                                                           : CM_COUNT_CACHED_HOST_BYTES,
                            change);
}

/* ---- Sizes. They fall into bins, eight for each doubling, so that blocks can be reused. ---- */

enum {
    CM_BINS = 8 * 42 /* up to CM_MAX_SIZE */
};

/* Above this distance between bins, one bin holds several sizes. */
#define CM_COARSEST_ROUNDING (2 * CM_MIB)

/* The distance between bins at this size is 2 to the power of this. */
static inline int cm_bins_step_bits(size_t size)
{
    return 60 - __builtin_clzll(cm_max(size, 8 * CM_ALIGNMENT + 1) - 1);
}

static inline size_t cm_bins_step(size_t size)
{
    return (size_t)1 << cm_bins_step_bits(size);
}

static inline size_t cm_bins_number(size_t size)
{
    int bits = cm_bins_step_bits(size);
    return 8 * (size_t)(bits - 8) + ((cm_max(size, 1) - 1) >> bits);
}

/* The size of the block that a request gets: at most an eighth more, or 256 bytes. */
static inline size_t cm_bins_round(size_t size)
{
    size_t mask = cm_min(cm_bins_step(size), CM_COARSEST_ROUNDING) - 1;
    return (cm_max(size, 1) + mask) & ~mask;
}

/* The largest cached block that may serve a request. */
static inline size_t cm_bins_largest(size_t size)
{
    return cm_max(cm_bins_round(size), size + size / 16);
}

#endif
