/* The code of docs/steps.md. Each task is a function that checks its own result. */
#ifndef STEPS_H
#define STEPS_H

#include "../common/kernel.h"

enum {
    CELLS = 1024,
    RUNS = 40
};

typedef struct diffuse_args {
    const double *dt, *heat;
    double *next;
} diffuse_args;

typedef struct limit_args {
    const double *heat;
    double *dt;
} limit_args;

typedef struct drift_args {
    const uint64_t *alive;
    double *position;
} drift_args;

CM_BEGIN_DECLS

/* One time step of a rod whose first and last cells are ghosts. */
void diffuse(cm_stream stream, size_t count, diffuse_args args);

/* One thread picks a time step that suits the hottest cell. */
void limit(cm_stream stream, size_t count, limit_args args);

/* Moves each particle that is alive by 1. */
void drift(cm_stream stream, size_t count, drift_args args);

void heat_a_rod(cm_stream stream);
void split_at_an_exchange(cm_stream stream);
void pad_particles(cm_stream stream);

CM_END_DECLS

/* All but `first_runs` of the `runs` since the count was `before` have launched a graph. */
static inline bool were_replayed(uint64_t before, uint64_t runs, uint64_t first_runs)
{
    return getenv("CM_CHECK") || getenv("CM_STEPS") ||
           cm_count(NULL, CM_COUNT_STEP_REPLAYS) - before >= runs - first_runs;
}

#endif
