/* Particles that drift around a ring, which is cut into domains of length 1. */
#ifndef PHYSICS_H
#define PHYSICS_H

#include "../common/kernel.h"

typedef struct particle {
    double x;     /* From the start of its domain. */
    double speed; /* Per step; between 0 and 1. */
    size_t id;
} particle;

/* Returns whether the particle has crossed into the next domain. */
static inline HOST_DEVICE bool drift(particle *p)
{
    p->x += p->speed;
    if (p->x < 1)
        return false;
    p->x -= 1;
    return true;
}

typedef struct list_lengths {
    unsigned staying, leaving;
} list_lengths;

typedef struct drift_args {
    particle *particles;
    int32_t *staying, *leaving;
    list_lengths *lengths;
} drift_args;

CM_BEGIN_DECLS
/* Moves each particle, and appends its index to one of the two lists. */
void drift_and_list(cm_stream stream, size_t count, drift_args args);
CM_END_DECLS

#endif
