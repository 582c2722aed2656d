#ifndef KERNELS_H
#define KERNELS_H

#include "physics.h"

/* What a kernel gets. The arrays that it did not ask for are NULL. */
typedef struct arrays {
    double *x, *y, *vx, *vy, *vz, *charge;
    int64_t *cell;
    int64_t *grid;   /* The charge at each node of the slab. */
    int32_t *starts; /* Where each cell's particles start, and where the last one's end. */
    int32_t *list;   /* Indices of particles. */
    int32_t *length; /* Of a list of leavers. */
    slab own;
} arrays;

typedef void kernel_fn(cm_stream stream, size_t count, arrays args);

CM_BEGIN_DECLS
kernel_fn accelerate_all, gyrate_all, drift_x, drift_y, list_falling, list_rising;
kernel_fn count_by_cell, list_by_cell, deposit;
CM_END_DECLS

#endif
