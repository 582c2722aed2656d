/* What callers' captures hold. No graph is made, so nothing tells when one would end. */
#ifndef CM_BACKEND_SIM_HOLDS_H
#define CM_BACKEND_SIM_HOLDS_H

#include "backend/backend.h"

cm_status cm_sim_hold_for_graph(cm_stream capturing, int device, void (*release)(void *),
                                void *argument);

/* Lets all go, unless a stream still captures. */
void cm_sim_end_graphs(void);

#endif
