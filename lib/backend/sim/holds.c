#include "backend/sim/holds.h"

#include "backend/sim/handles.h"
#include "base/heap.h"

#include <stdlib.h>

typedef struct hold {
    struct hold *next;
    void (*release)(void *);
    void *argument;
} hold;

static hold *holds;

cm_status cm_sim_hold_for_graph(cm_stream capturing, int device, void (*release)(void *),
                                void *argument)
{
    (void)capturing, (void)device;
    hold *added = cm_reallocate(NULL, sizeof *added);
    if (!added)
        return CM_ERROR_HOST_MEMORY;
    pthread_mutex_lock(&cm_sim_lock);
    *added = (hold){holds, release, argument};
    holds = added;
    return cm_sim_unlock(CM_OK);
}

void cm_sim_end_graphs(void)
{
    pthread_mutex_lock(&cm_sim_lock);
    while (holds && !cm_sim_any_captures()) {
        hold *first = holds;
        holds = first->next;
        first->release(first->argument);
        free(first);
    }
    pthread_mutex_unlock(&cm_sim_lock);
}
