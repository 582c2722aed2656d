/* The edges of a concurrent step. Work is recorded in *groups*: a call of the library's, or
 * whatever is queued while accesses are open. A group follows the earlier ones that it conflicts
 * with, and all follow the last work that belonged to no group. */
#ifndef CM_STEP_EDGES_H
#define CM_STEP_EDGES_H

#include "base/array.h"
#include "coherence/claim.h"

typedef struct cm_group {
    size_t first_leaf, leaf_count; /* the nodes that end it */
    uint64_t *ancestors;           /* a set of earlier groups */
    bool is_followed;
} cm_group;

typedef struct cm_touch {
    size_t group, previous; /* the touch before it on the same memory, from 1 */
    cm_grid bytes;
    cm_boxes *boxes;
    bool writes;
} cm_touch;

typedef struct cm_edges {
    const cm_queue *queue;
    CM_ARRAY(cm_group) groups; /* the last is being recorded, while any work is open */
    CM_ARRAY(cm_touch) touches;
    CM_ARRAY(cm_node *) leaves;
    CM_ARRAY(cm_node *) next; /* what the next node is to follow */
    size_t barrier;           /* the first group that matters; all later ones follow it */
    bool is_placed;           /* the open group has had its edges set */
    size_t open, nodes;       /* `nodes` were there when the last group ended */
} cm_edges;

/* Work begins, touches memory, has its edges set before its nodes are queued, and ends. `last` is
 * that memory's last touch, at first 0. */
cm_status cm_edges_begin(cm_edges *edges);
cm_status cm_edges_touch(cm_edges *edges, size_t *last, const cm_grid *bytes, cm_boxes *boxes,
                         bool writes);
cm_status cm_edges_set(cm_edges *edges);
cm_status cm_edges_end(cm_edges *edges);

void cm_edges_free(cm_edges *edges);

#endif
