#include "backend/sim/replay.h"

#include "backend/sim/streams.h"
#include "base/error.h"
#include "base/settings.h"

#include <stdlib.h>
#include <string.h>

/* A launch runs the nodes by their times, each on a copy of its argument. */
typedef struct turn {
    uint64_t time;
    const cm_node *node;
} turn;

typedef struct launch {
    cm_graph *graph;
    turn *turns;
    void *argument;
} launch;

static int compare_turns(const void *left, const void *right)
{
    const turn *a = left, *b = right;
    return a->time != b->time ? (a->time > b->time ? 1 : -1)
                              : (a->node->number > b->node->number ? 1 : -1);
}

/* With a seed, each node comes a random while after the last of its leaders. */
static void schedule(cm_graph *graph, turn *turns)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const cm_node *node = graph->nodes.items[i];
        turns[i] = (turn){0, node};
        for (size_t j = 0; j < node->leader_count; j++)
            turns[i].time = cm_max(turns[i].time, turns[node->leaders[j]->number].time);
        if (cm_settings[CM_SETTING_SIM_SEED])
            turns[i].time += UINT64_C(1) << rand_r(&graph->seed) % 16;
    }
    qsort(turns, graph->nodes.count, sizeof *turns, compare_turns);
}

static void end_launch(const launch *work)
{
    free(work->turns);
    free(work->argument);
    cm_sim_destroy_graph(work->graph);
}

static void run_launch(void *argument)
{
    const launch *work = argument;
    for (size_t i = 0; i < work->graph->nodes.count; i++) {
        const cm_node *node = work->turns[i].node;
        node->run(memcpy(work->argument, node->argument, node->size));
    }
    end_launch(work);
}

cm_status cm_sim_launch_graph(const cm_queue *queue, cm_graph *graph)
{
    size_t largest = 1;
    CM_EACH (node, graph->nodes)
        largest = cm_max(largest, (*node)->size);
    launch work = {graph, calloc(graph->nodes.count + 1, sizeof(turn)), malloc(largest)};
    graph->references++;
    cm_status status =
        work.turns && work.argument
            ? CM_OK
            : cm_fail(CM_ERROR_HOST_MEMORY, "out of host memory for a graph's launch");
    if (status == CM_OK) {
        schedule(graph, work.turns);
        status = cm_sim_enqueue(queue, run_launch, &work, sizeof work);
    }
    if (status != CM_OK)
        end_launch(&work);
    return status;
}
