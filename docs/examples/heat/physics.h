/* The heat equation in a cube whose walls stay at zero. */
#ifndef PHYSICS_H
#define PHYSICS_H

#include "../common/kernel.h"

/* Some cells of a 3D array, with x first and fastest. */
typedef struct box {
    size_t start[3], count[3];
} box;

static inline size_t volume(const size_t count[3])
{
    return count[0] * count[1] * count[2];
}

/* Where the `i`th cell of a box of `count` cells lies, from the box's corner. */
static inline HOST_DEVICE size_t cell_offset(size_t i, const size_t count[3],
                                             const size_t extent[3])
{
    size_t x = i % count[0], y = i / count[0] % count[1], z = i / count[0] / count[1];
    return x + extent[0] * (y + extent[1] * z);
}

/* A hot ring and a hot ball, both off centre, in a lukewarm cube of `n` cells a side. */
static inline double initial_heat(size_t n, size_t i, size_t j, size_t k)
{
    double x = (double)i / (double)n - 0.46, y = (double)j / (double)n - 0.53;
    double z = (double)k / (double)n - 0.48, r2 = x * x + y * y;
    bool ring = r2 > 0.07 && r2 < 0.14 && z * z < 0.04;
    bool ball = (x - 0.05) * (x - 0.05) + y * y + z * z < 0.012;
    return ring || ball ? 1 : 0.1 + 0.1 * (x - y);
}

/* The next value of the cell at `u`. */
static inline HOST_DEVICE double diffuse(const double *u, const size_t extent[3])
{
    ptrdiff_t row = (ptrdiff_t)extent[0], plane = row * (ptrdiff_t)extent[1];
    double around = u[-1] + u[1] + u[-row] + u[row] + u[-plane] + u[plane];
    return *u + 0.1 * (around - 6 * *u);
}

typedef struct diffuse_args {
    double *next; /* Both point at the box's corner. */
    const double *u;
    size_t count[3], extent[3];
} diffuse_args;

CM_BEGIN_DECLS
void diffuse_box(cm_stream stream, size_t count, diffuse_args args);
CM_END_DECLS

#endif
