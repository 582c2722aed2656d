#include "steps.h"

KERNEL(diffuse, diffuse_args)
{
    const double *heat = args.heat;
    bool is_ghost = i == 0 || i == CELLS - 1;
    args.next[i] =
        is_ghost ? heat[i] : heat[i] + *args.dt * (heat[i - 1] - 2 * heat[i] + heat[i + 1]);
}

KERNEL(limit, limit_args)
{
    double hottest = 0;
    for (size_t cell = 0; cell < CELLS; cell++)
        hottest = args.heat[cell] > hottest ? args.heat[cell] : hottest;
    args.dt[i] = 0.4 / (1 + hottest);
}

KERNEL(drift, drift_args)
{
    if (i < *args.alive)
        args.position[i] += 1;
}
