/* A claim is what one call does to one region. A claim set is all of them, with their locks. */
#ifndef CM_COHERENCE_CLAIM_H
#define CM_COHERENCE_CLAIM_H

#include "coherence/validity.h"
#include "storage/conflicts.h"
#include "storage/locks.h"

/* What is left to do for a claim. In a time step, it is usually nothing. */
enum {
    CM_NEEDS_TURN = 1,
    CM_NEEDS_SIDE = 2,
    CM_NEEDS_FETCH = 4,
    CM_NEEDS_ORDER = 8,
    CM_NEEDS_PAINT = 16,
    CM_NEEDS_CHECK = 32,
    CM_NEEDS_STEP = 64,  /* the owner sets it, for cm_claims_for_each() */
    CM_NEEDS_NOTE = 128, /* the spiller must hear of it */
    CM_NEEDS_ZEROS = 256,
    CM_NEEDS_BYTES = CM_NEEDS_FETCH | CM_NEEDS_ZEROS,
    CM_NEEDS_STATES = CM_NEEDS_BYTES | CM_NEEDS_PAINT,
};

typedef struct cm_claim {
    /* The caller's. */
    cm_storage *storage;
    cm_grid bytes;
    cm_span bounds;
    /* If not NULL, just these of the bytes, and their spans in place of `bounds`. Only for a call
     * with a queue. */
    cm_boxes *boxes;
    size_t origin;   /* where an access will point */
    uint8_t side;    /* or CM_EITHER_SIDE */
    uint8_t intent;  /* if not 0, the claim stays open as an access */
    uint8_t outcome; /* a cm_outcome */
    bool writes;
    bool fetches;         /* brings `bounds` up to date on its side first */
    bool reads;           /* as a source, wherever the bytes are current */
    bool keeps_unwritten; /* it fetches, but nothing will read the unwritten bytes */
    bool only_declares;   /* it writes, but only what an exposed side has already */
    bool mirrors;         /* brings some of them up to date, by a flow of its own */
    bool exclusive;       /* changes the storage itself, not just some bytes */
    bool is_listed;       /* an index list picks few of `bytes` */
    /* The set's. */
    uint16_t needs;
    uint8_t zeros_side;
    uint32_t paints;
    cm_open *open;
    struct cm_excuse *excuse; /* with CM_NEEDS_CHECK */
    struct cm_claim *next_held;
    struct cm_claims *set;
} cm_claim;

/* The ranges that the claim fetches and paints. */
static inline const cm_span *cm_claim_spans(const cm_claim *claim, size_t *count)
{
    *count = 1;
    return claim->boxes ? cm_boxes_spans(claim->boxes, count) : &claim->bounds;
}

typedef struct cm_claims {
    cm_locks locks;
    cm_claim *items; /* the owner supplies the room */
    size_t count;
    const cm_queue *queue; /* NULL for the host */
    unsigned needs;
    size_t culprit;    /* the claim that a failure is about */
    cm_status lending; /* checking mode's */
    bool may_pause;
    int restarts_left; /* then the call keeps its bytes while it waits, so that it ends */
    int retreats;      /* times that it has started again for lack of room in the budget */
    cm_waiter waiter;
    /* See turns.h. */
    bool is_held, is_queued;
    uint64_t seniority;
    _Atomic(struct cm_follower *) followers;
} cm_claims;

/* The side must exist. */
static inline cm_span cm_claim_addresses(const cm_claim *claim)
{
    return cm_place_addresses(&cm_side_block(claim->storage, claim->side)->place, claim->bounds);
}

#endif
