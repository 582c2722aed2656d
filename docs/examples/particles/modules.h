/* Three modules that share buffers and know nothing of each other. Each holds its own references,
 * so they can close in any order. None of them names a transfer. */
#ifndef MODULES_H
#define MODULES_H

#include "physics.h"

/* Adds particles, on the host. */
struct source {
    cm_buffer *positions, *velocities;
};
struct source source_open(cm_buffer *positions, cm_buffer *velocities);
void source_inject(struct source *source, size_t count);
void source_close(struct source *source);

/* Moves them, on the device. */
struct solver {
    cm_buffer *positions, *velocities;
    cm_stream stream;
};
struct solver solver_open(cm_buffer *positions, cm_buffer *velocities);
void solver_step(struct solver *solver);
void solver_close(struct solver *solver);

/* Looks at them, on the host. */
struct output {
    cm_buffer *positions;
};
struct output output_open(cm_buffer *positions);
void output_sample(struct output *output, int step);
bool output_equals(struct output *output, const vec3 *expected, size_t count);
void output_close(struct output *output);

#endif
