#include "modules.h"

struct solver solver_open(cm_buffer *positions, cm_buffer *velocities)
{
    struct solver solver = {cm_buffer_incref(positions), cm_buffer_incref(velocities), NULL};
    CHECK(cm_stream_create(CM_CURRENT_DEVICE, &solver.stream));
    return solver;
}

/* Uploads the particles that are new since the last step, and no others. It does not block. */
void solver_step(struct solver *solver)
{
    cm_request uses[] = {{solver->positions, CM_READ_WRITE, cm_all()},
                         {solver->velocities, CM_READ_WRITE, cm_all()}};
    cm_access open[2];
    CHECK(cm_acquire_all(uses, 2, solver->stream, open));
    size_t count = open[0].size / sizeof(vec3);
    advance_all(solver->stream, count, (advance_args){open[0].data, open[1].data});
    CHECK(cm_release_all(open, 2));
}

void solver_close(struct solver *solver)
{
    cm_buffer_decref(solver->positions);
    cm_buffer_decref(solver->velocities);
    CHECK(cm_stream_destroy(solver->stream));
}
