/* A block is one piece of memory, with the queued work that touches it. */
#ifndef CM_MEMORY_BLOCK_H
#define CM_MEMORY_BLOCK_H

#include "base/list.h"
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
    cm_link link, by_age; /* while cached */
    uint64_t cached_at;     /* by the bins' clock */
    union {
        struct cm_slab *slab;               /* if it is in one */
        cm_owner *owner;                    /* of wrapped memory, unless it is borrowed */
        struct cm_reservation *reservation; /* of a stable block, whose size is what is mapped */
    };
    cm_span *registration;  /* if the library pinned another's memory */
    struct cm_lease *lease; /* once a graph has used it */
    struct cm_watch *watch; /* checking mode's */
    int device;             /* whose context got the memory */
    uint8_t kind;
    bool adopted;
    bool is_in_slab;
    bool is_outgrown;     /* its buffer has left it for one of another size */
    bool has_unseen_work; /* it was exposed, and the device has yet to be waited for */
    bool has_guard;       /* checking mode has set one */
} cm_block;

static inline bool cm_block_is_stable(const cm_block *block)
{
    return block->kind == CM_BLOCK_DEVICE && !block->is_in_slab && block->reservation;
}

static inline bool cm_block_failed_to_pin(const cm_block *block)
{
    return block->kind == CM_BLOCK_PINNED && !block->place.mapped;
}

#endif
