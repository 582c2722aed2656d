/* The kernel of docs/steps.md. */
#ifndef STEPS_H
#define STEPS_H

#include "../common/kernel.h"

enum {
    CELLS = 1024
};

typedef struct diffuse_args {
    const double *heat;
    double *next;
    double dt;
} diffuse_args;

CM_BEGIN_DECLS

/* One time step of a rod whose ends keep their temperatures. */
void diffuse(cm_stream stream, size_t count, diffuse_args args);

CM_END_DECLS

#endif
