#include "backend/sim/recording.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/settings.h"

#include <stdlib.h>
#include <string.h>

static _Thread_local struct {
    cm_graph graph;
    CM_ARRAY(cm_node *) leaves;
} draft;

static void free_nodes(cm_graph *graph)
{
    CM_EACH (node, graph->nodes) {
        free((*node)->leaders);
        free(*node);
    }
    free(graph->nodes.items);
}

cm_status cm_sim_begin_recording(const cm_queue *queue)
{
    return cm_sim_mark_capturing(queue->stream, true);
}

cm_status cm_sim_end_recording(const cm_queue *queue, cm_graph **out)
{
    cm_status status = cm_sim_mark_capturing(queue->stream, false);
    if (status == CM_OK && out && !(*out = cm_reallocate(NULL, sizeof **out)))
        status = CM_ERROR_HOST_MEMORY;
    if (status == CM_OK && out) {
        uint64_t seed = cm_settings[CM_SETTING_SIM_SEED];
        **out = (cm_graph){1, (unsigned)(seed ^ seed >> 32), draft.graph.nodes};
    } else {
        free_nodes(&draft.graph);
    }
    free(draft.leaves.items);
    memset(&draft, 0, sizeof draft);
    return status;
}

cm_status cm_sim_add_node(void (*run)(void *), const void *argument, size_t size)
{
    cm_node *node =
        CM_RESERVE(draft.graph.nodes, 1) ? cm_reallocate(NULL, sizeof *node + size) : NULL;
    cm_node **leaves = node ? cm_reallocate(NULL, sizeof(cm_node *)) : NULL;
    if (!leaves) {
        free(node);
        return CM_ERROR_HOST_MEMORY;
    }
    *node = (cm_node){run, size, draft.graph.nodes.count, draft.leaves.count, draft.leaves.items};
    if (size > 0)
        memcpy(node->argument, argument, size);
    draft.graph.nodes.items[draft.graph.nodes.count++] = leaves[0] = node;
    draft.leaves.items = leaves;
    draft.leaves.count = draft.leaves.capacity = 1;
    return CM_OK;
}

cm_status cm_sim_count_nodes(const cm_queue *queue, size_t *count)
{
    (void)queue;
    *count = draft.graph.nodes.count;
    return CM_OK;
}

cm_status cm_sim_get_leaves(const cm_queue *queue, cm_node *const **leaves, size_t *count)
{
    (void)queue;
    *leaves = draft.leaves.items;
    *count = draft.leaves.count;
    return CM_OK;
}

cm_status cm_sim_set_leaves(const cm_queue *queue, cm_node **leaves, size_t count, bool adds)
{
    (void)queue;
    if (!CM_RESERVE(draft.leaves, count))
        return CM_ERROR_HOST_MEMORY;
    if (!adds)
        draft.leaves.count = 0;
    for (size_t i = 0; i < count; i++)
        draft.leaves.items[draft.leaves.count++] = leaves[i];
    return CM_OK;
}

cm_status cm_sim_digest_nodes(const cm_queue *queue, size_t first, uint64_t *digest)
{
    (void)queue;
    for (size_t i = first; i < draft.graph.nodes.count; i++) {
        const cm_node *node = draft.graph.nodes.items[i];
        cm_digest(digest, &node->run, sizeof node->run);
        cm_digest(digest, node->argument, node->size);
    }
    return CM_OK;
}

void cm_sim_destroy_graph(cm_graph *graph)
{
    if (--graph->references == 0) {
        free_nodes(graph);
        free(graph);
    }
}

bool cm_sim_follows_legacy(const cm_queue *queue)
{
    return cm_stream_is_default(queue->stream);
}
