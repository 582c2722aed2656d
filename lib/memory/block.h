/* A block is one piece of memory, with the queued work that touches it. */
#ifndef CM_MEMORY_BLOCK_H
#define CM_MEMORY_BLOCK_H

#include "base/list.h"
#include "track/uses.h"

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
    cm_uses uses;
    size_t size;
    cm_link in_bin, by_age; /* while cached */
    struct cm_slab *slab;
    struct cm_watch *watch; /* checking mode's */
    cm_span *registration;  /* if the library pinned another's memory */
    int device;             /* whose context got the memory */
    uint8_t kind;
    bool adopted;
    bool has_guard; /* checking mode has set one */
} cm_block;

#endif
