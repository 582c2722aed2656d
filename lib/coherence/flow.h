/* A flow is a move that keeps the records: it waits for conflicting work, moves, counts, and
 * becomes queued work itself. It leaves the record of current bytes to its caller. */
#ifndef CM_COHERENCE_FLOW_H
#define CM_COHERENCE_FLOW_H

#include "storage/storage.h"

/* A region of a locked storage. */
typedef struct cm_part {
    cm_storage *storage;
    cm_shape shape;
    cm_storage *list_storage; /* if the indices lie in a buffer */
    cm_span list_span;
} cm_part;

typedef struct cm_end {
    cm_operand operand;
    cm_block *block;     /* NULL for the caller's memory */
    const cm_part *part; /* NULL unless it is a side of a storage */
} cm_end;

/* The side must exist. */
static inline cm_end cm_side_end(const cm_part *part, cm_side side)
{
    cm_block *block = cm_side_block(part->storage, side);
    return (cm_end){{block->place, part->shape}, block, part};
}

static inline cm_end cm_block_end(cm_block *block, size_t size)
{
    return (cm_end){{block->place, cm_shape_of((cm_span){0, size})}, block, NULL};
}

static inline cm_end cm_memory_end(cm_place place, size_t size)
{
    return (cm_end){{place, cm_shape_of((cm_span){0, size})}, NULL, NULL};
}

typedef struct cm_flow {
    const cm_end *target;
    const cm_end *source; /* or NULL, for a fill */
    const cm_pattern *pattern;
    cm_states only;        /* if not 0, moves just the source bytes that are in these states */
    const cm_queue *queue; /* NULL: at once, behind no stream */
    bool waits;            /* returns when it is done; always so without a queue */
    bool uncounted;        /* checking mode's own */
} cm_flow;

cm_status cm_flow_run(const cm_flow *flow);

/* Runs `flow` once or twice, with `part` as its source, wherever that is current. */
cm_status cm_flow_fetch(cm_flow flow, const cm_part *part, cm_side preferred);

#endif
