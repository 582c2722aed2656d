/* What one rank does with the finished checkpoints of a cube of `n` cells a side. */
#ifndef RESULTS_H
#define RESULTS_H

#include <stddef.h>

/* Solves the whole cube in plain C, and exits unless each checkpoint has the same bits. */
void verify_checkpoints(size_t n, int steps, int interval);

/* Draws the middle z slice of a checkpoint as a PPM image. */
void draw_slice(size_t n, int step, const char *path);

#endif
