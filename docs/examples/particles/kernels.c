#include "physics.h"

KERNEL(advance_all, advance_args)
{
    advance(&args.positions[i], &args.velocities[i]);
}
