/* Recording a stream's work as a graph, and launching that. */
#ifndef CM_BACKEND_CUDA_RECORDING_H
#define CM_BACKEND_CUDA_RECORDING_H

#include "backend/backend.h"

cm_status cm_cuda_begin_recording(const cm_queue *queue);
cm_status cm_cuda_end_recording(const cm_queue *queue, cm_graph **out);
cm_status cm_cuda_count_nodes(const cm_queue *queue, size_t *count);
cm_status cm_cuda_get_leaves(const cm_queue *queue, cm_node *const **leaves, size_t *count);
cm_status cm_cuda_set_leaves(const cm_queue *queue, cm_node **leaves, size_t count, bool adds);
cm_status cm_cuda_digest_nodes(const cm_queue *queue, size_t first, uint64_t *digest);
cm_status cm_cuda_launch_graph(const cm_queue *queue, cm_graph *graph);
void cm_cuda_destroy_graph(cm_graph *graph);
bool cm_cuda_follows_legacy(const cm_queue *queue);

#endif
