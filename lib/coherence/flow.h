/* A flow is a move that keeps the records: it waits for conflicting work, moves, counts, and
 * becomes queued work itself. It leaves the record of current bytes to its caller. */
#ifndef CM_COHERENCE_FLOW_H
#define CM_COHERENCE_FLOW_H

#include "coherence/waiter.h"

/* A region of a locked storage. */
typedef struct cm_part {
    cm_storage *storage;
    cm_shape shape;
    cm_storage *list_storage; /* if the indices lie in a buffer */
    cm_span list_span;
    cm_block *list_error; /* that of the storage which the call writes */
} cm_part;

typedef struct cm_endpoint {
    cm_operand operand;
    cm_block *block;     /* NULL for the caller's memory */
    const cm_part *part; /* NULL unless it is a side of a storage */
} cm_endpoint;

/* The side must exist. */
static inline cm_endpoint cm_side_endpoint(const cm_part *part, cm_side side)
{
    cm_block *block = cm_side_block(part->storage, side);
    return (cm_endpoint){{block->place, part->shape}, block, part};
}

static inline cm_endpoint cm_block_endpoint(cm_block *block, size_t size)
{
    return (cm_endpoint){{block->place, cm_shape_of((cm_span){0, size})}, block, NULL};
}

static inline cm_endpoint cm_memory_endpoint(cm_place place, size_t size)
{
    return (cm_endpoint){{place, cm_shape_of((cm_span){0, size})}, NULL, NULL};
}

typedef struct cm_flow {
    const cm_endpoint *target;
    const cm_endpoint *source; /* or NULL, for a fill */
    const cm_pattern *pattern;
    cm_states only;        /* if not 0, moves just the source bytes that are in these states */
    const cm_queue *queue; /* NULL: at once, behind no stream */
    bool waits;            /* the call ends when it is done; without a queue, the flow does */
    bool uncounted;        /* checking mode's own */
    bool repeats;          /* another flow counts the skipped indices of its lists */
    bool in_portions;      /* of two ranges: a long one becomes several uses, from front to back */
    cm_waiter *waiter;     /* NULL: all waits are pauses */
} cm_flow;

/* Pauses, so the call must have claimed the bytes. */
cm_status cm_flow_run(const cm_flow *flow);

/* Runs `flow` once or twice, with `part` as its source, wherever that is current. */
cm_status cm_flow_fetch(cm_flow flow, const cm_part *part, cm_side preferred);

#endif
