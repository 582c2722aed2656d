#include "block.h"

#include <mpi.h>

struct block block_of_this_rank(size_t n)
{
    int ranks, rank, parts[3] = {0, 0, 0};
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Dims_create(ranks, 3, parts);

    struct block block = {.n = n};
    for (int axis = 0, stride = 1; axis < 3; stride *= parts[axis++]) {
        int part = rank / stride % parts[axis];
        size_t first = n * part / parts[axis], count = n * (part + 1) / parts[axis] - first;
        EXPECT(count >= 3);
        block.origin[axis] = first;
        block.extent[axis] = count + 2;
        block.owned.start[axis] = 1;
        block.owned.count[axis] = count;
        block.neighbours[2 * axis] = part > 0 ? rank - stride : MPI_PROC_NULL;
        block.neighbours[2 * axis + 1] = part + 1 < parts[axis] ? rank + stride : MPI_PROC_NULL;
    }
    return block;
}

cm_region block_region(const struct block *block, box cells)
{
    return cm_subarray(sizeof(double), block->extent, cells.start, cells.count);
}

void block_set_initial_heat(const struct block *block, double *array)
{
    const size_t *count = block->owned.count, *origin = block->origin, *extent = block->extent;
    memset(array, 0, volume(extent) * sizeof(double));
    for (size_t z = 0; z < count[2]; z++)
        for (size_t y = 0; y < count[1]; y++)
            for (size_t x = 0; x < count[0]; x++)
                array[x + 1 + extent[0] * (y + 1 + extent[1] * (z + 1))] =
                    initial_heat(block->n, origin[0] + x, origin[1] + y, origin[2] + z);
}

box grown(box cells, int layers)
{
    for (int axis = 0; axis < 3; axis++) {
        cells.start[axis] -= layers;
        cells.count[axis] += 2 * layers;
    }
    return cells;
}

box layer_inside(box cells, int face)
{
    int axis = face / 2;
    if (face % 2)
        cells.start[axis] += cells.count[axis] - 1;
    cells.count[axis] = 1;
    return cells;
}

box layer_outside(box cells, int face)
{
    box layer = layer_inside(cells, face);
    layer.start[face / 2] += face % 2 ? 1 : -1;
    return layer;
}
