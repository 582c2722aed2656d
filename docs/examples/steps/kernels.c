#include "steps.h"

KERNEL(diffuse, diffuse_args)
{
    const double *heat = args.heat;
    bool is_end = i == 0 || i == CELLS - 1;
    args.next[i] = is_end ? heat[i] : heat[i] + args.dt * (heat[i - 1] - 2 * heat[i] + heat[i + 1]);
}
