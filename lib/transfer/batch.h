/* Moving many windows of one route. The small ones share a kernel launch. */
#ifndef CM_TRANSFER_BATCH_H
#define CM_TRANSFER_BATCH_H

#include "memory/block.h"
#include "transfer/move.h"

typedef struct cm_batch {
    cm_route route;
    cm_status status;
    bool listable;   /* whether a kernel can take its pieces */
    cm_span first;   /* held back: alone, it needs no list */
    cm_block *block; /* the list, and for pageable memory the bytes too */
    size_t count, bytes;
} cm_batch;

cm_batch cm_batch_begin(const cm_route *route);

/* False once the batch has failed. */
bool cm_batch_add(cm_batch *batch, cm_span window);

cm_status cm_batch_finish(cm_batch *batch);

#endif
