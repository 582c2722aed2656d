/* Copying many separate ranges between the same two operands (many windows of one route; see
 * methods.h). The small ones share a kernel launch. */
#ifndef CM_TRANSFER_PIECES_H
#define CM_TRANSFER_PIECES_H

#include "memory/block.h"
#include "transfer/move.h"

typedef struct cm_piecework {
    cm_route route;
    cm_status status;
    bool listable; /* a kernel can take its pieces */
    bool staged;   /* one end is pageable, so the bytes pass through `block` too */
    bool dense;    /* each window is one piece */
    size_t rows;   /* counts the first few, which are held back whole */
    cm_piece first[CM_SEVERAL];
    cm_block *block; /* holds the list, once that outgrows the launch's arguments */
    cm_piece *next, *end;
    size_t most_bytes; /* in the next launch */
    cm_pieces pieces;
} cm_piecework;

void cm_piecework_begin(cm_piecework *work, const cm_route *route);

/* No window is empty. A failure is also the status of all later calls. */
cm_status cm_piecework_add(cm_piecework *work, const cm_span *windows, size_t count);

cm_status cm_piecework_finish(cm_piecework *work);

#endif
