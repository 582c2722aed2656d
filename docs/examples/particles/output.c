#include "modules.h"

struct output output_open(cm_buffer *positions)
{
    return (struct output){cm_buffer_incref(positions)};
}

/* Waits for the solver, whose stream it has never seen, and downloads three particles. */
void output_sample(struct output *output, int step)
{
    static const int32_t tracers[] = {7, 510, 985};
    vec3 at[3];
    cm_region picked = cm_indexed(tracers, sizeof *tracers, 3, sizeof(vec3));
    CHECK(cm_buffer_read(output->positions, picked, at, NULL));
    printf("step %3d: %6zu particles, tracers at heights %5.2f %5.2f %5.2f\n", step,
           cm_buffer_size(output->positions) / sizeof(vec3), at[0].z, at[1].z, at[2].z);
}

bool output_equals(struct output *output, const vec3 *expected, size_t count)
{
    cm_access all;
    CHECK(cm_buffer_acquire_host(output->positions, cm_all(), CM_READ, &all));
    bool equal = all.size == count * sizeof(vec3) && memcmp(all.data, expected, all.size) == 0;
    CHECK(cm_release(&all));
    return equal;
}

void output_close(struct output *output)
{
    cm_buffer_decref(output->positions);
}
