#include "physics.h"

static HOST_DEVICE unsigned take_slot(unsigned *length)
{
#ifdef __CUDA_ARCH__
    return atomicAdd(length, 1);
#else
    return (*length)++;
#endif
}

KERNEL(drift_and_list, drift_args)
{
    if (drift(&args.particles[i]))
        args.leaving[take_slot(&args.lengths->leaving)] = (int32_t)i;
    else
        args.staying[take_slot(&args.lengths->staying)] = (int32_t)i;
}
