#include "guide.h"

KERNEL(axpy, axpy_args)
{
    args.y[i] += args.a * args.x[i];
}

KERNEL(raise_flag, int *)
{
    args[i] = 1;
}
