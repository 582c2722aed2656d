/* Recording a stream's work as a graph. */
#ifndef CM_BACKEND_SIM_RECORDING_H
#define CM_BACKEND_SIM_RECORDING_H

#include "backend/backend.h"
#include "base/array.h"

#include <stdatomic.h>

struct cm_node {
    void (*run)(void *);
    size_t size, number, leader_count;
    cm_node **leaders;
    max_align_t argument[];
};

struct cm_graph {
    atomic_int references; /* each launch has one */
    unsigned seed;
    CM_ARRAY(cm_node *) nodes;
};

cm_status cm_sim_begin_recording(const cm_queue *queue);
cm_status cm_sim_end_recording(const cm_queue *queue, cm_graph **out);
cm_status cm_sim_count_nodes(const cm_queue *queue, size_t *count);
cm_status cm_sim_get_leaves(const cm_queue *queue, cm_node *const **leaves, size_t *count);
cm_status cm_sim_set_leaves(const cm_queue *queue, cm_node **leaves, size_t count, bool adds);
cm_status cm_sim_digest_nodes(const cm_queue *queue, size_t first, uint64_t *digest);
void cm_sim_destroy_graph(cm_graph *graph);
bool cm_sim_follows_legacy(const cm_queue *queue);

/* Adds a node to what this thread records. */
cm_status cm_sim_add_node(void (*run)(void *), const void *argument, size_t size);

#endif
