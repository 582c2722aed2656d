/* Changing a storage's size and capacity. The caller has claimed it as a whole. */
#ifndef CM_COHERENCE_CAPACITY_H
#define CM_COHERENCE_CAPACITY_H

#include "coherence/claim.h"

cm_status cm_require_root(const cm_buffer *buffer);
bool cm_wraps_memory(const cm_storage *storage);

/* Whether views and open accesses can do without the bytes from `size` onward. */
cm_status cm_allow_cut(cm_storage *storage, size_t size);

/* The capacity to try first for `size`. Doubling keeps growth linear in total, but must not fail
 * where the size itself fits. */
size_t cm_ample_capacity(const cm_storage *storage, size_t size);

static inline bool cm_is_out_of_memory(cm_status status)
{
    return status == CM_ERROR_DEVICE_MEMORY || status == CM_ERROR_HOST_MEMORY;
}

/* Puts `block`, which may be NULL, in the side's place, and gives the one that the cache gets. */
cm_block *cm_replace_block(cm_storage *storage, cm_side side, cm_block *block);

/* A relocation takes a storage to another capacity: allow, take, await, carry, commit or undo, and
 * end. Nothing shows before the commit. As with cm_own_block(), a single copy is the host's. */
typedef struct cm_relocation {
    cm_storage *storage;
    size_t capacity;
    cm_block *blocks[CM_DEVICE + 1]; /* of the sides that move: new ones, or once committed, old */
    bool has_mapped;                 /* it has extended a stable side, */
    size_t mapped_before;            /* which had this many bytes */
} cm_relocation;

cm_status cm_relocation_allow(const cm_relocation *move);
cm_status cm_relocation_take(cm_relocation *move, const cm_queue *queue);

/* Waits for whatever may be using an exposed side that moves. */
cm_status cm_relocation_await(const cm_relocation *move);

/* Copies what the side holds, if it moves. The host's goes first: it may have to wait, and the call
 * can start again until bytes move. */
cm_status cm_relocation_carry(const cm_relocation *move, cm_side side, cm_claims *set);

void cm_relocation_commit(cm_relocation *move);
void cm_relocation_undo(cm_relocation *move);

/* This alone needs neither the lock nor the claim. */
void cm_relocation_end(cm_relocation *move);

#endif
