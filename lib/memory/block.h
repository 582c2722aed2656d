/* A block is one piece of memory, with the queued work that touches it. This file gets blocks from
 * their sources and returns them; cache.h stands in front of it. */
#ifndef CM_MEMORY_BLOCK_H
#define CM_MEMORY_BLOCK_H

#include "base/list.h"
#include "track/uses.h"

#include <cmbuffer/runtime.h>

typedef enum cm_block_kind {
    CM_BLOCK_PINNED, /* or pageable after all, if pinning fails */
    CM_BLOCK_PAGEABLE,
    CM_BLOCK_WRITE_COMBINED,
    CM_BLOCK_STAGING, /* pinned, for the library's own use */
    CM_BLOCK_DEVICE,
    CM_BLOCK_WRAPPED,
} cm_block_kind;

typedef struct cm_block {
    cm_place place;
    size_t size;
    cm_uses uses;
    cm_link in_bin, by_age; /* while cached */
    struct cm_slab *slab;
    cm_span *registration; /* if the library pinned another's memory */
    int device;            /* whose context got the memory */
    uint8_t kind;
    bool adopted;
} cm_block;

/* Only while the runtime is stopped. NULL restores the library's own. */
void cm_block_set_allocator(cm_side side, const cm_allocator *allocator);
bool cm_block_has_allocator(cm_block_kind kind);

cm_status cm_block_create(cm_block_kind kind, int device, size_t size, cm_block **out);

/* A block over the caller's memory. Device memory may turn out to be on another device. */
cm_status cm_block_wrap(cm_side side, int device, void *memory, size_t size, bool pin,
                        cm_block **out);

/* Waits for its uses first. */
void cm_block_destroy(cm_block *block);

#endif
