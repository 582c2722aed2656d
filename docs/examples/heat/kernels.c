#include "physics.h"

KERNEL(diffuse_box, diffuse_args)
{
    size_t at = cell_offset(i, args.count, args.extent);
    args.next[at] = diffuse(args.u + at, args.extent);
}
