/* Moving many windows of one route. The small ones share a kernel launch. */
#ifndef CM_TRANSFER_BATCH_H
#define CM_TRANSFER_BATCH_H

#include "memory/block.h"
#include "transfer/move.h"

typedef struct cm_batch {
    cm_route route;
    cm_status status;
    bool listable; /* a kernel can take its pieces */
    bool staged;   /* one end is pageable, so the bytes pass through `block` too */
    bool dense;    /* each window is one piece */
    size_t rows;   /* added so far; the first few are held back whole */
    cm_piece first[CM_SEVERAL];
    cm_block *block; /* holds the list, once that outgrows the launch's arguments */
    cm_piece *next, *end;
    size_t most_bytes; /* in the next launch */
    cm_pieces pieces;
} cm_batch;

void cm_batch_begin(cm_batch *batch, const cm_route *route);

/* False once the batch has failed. */
bool cm_batch_add(cm_batch *batch, cm_span window);

cm_status cm_batch_finish(cm_batch *batch);

#endif
