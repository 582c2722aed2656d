/* Stands in for axpy.cu on the simulated device. */
#include <cmbuffer.h>

typedef struct job {
    size_t n;
    double a;
    const double *x;
    double *y;
} job;

static void axpy(void *argument)
{
    const job *work = argument;
    for (size_t i = 0; i < work->n; i++)
        work->y[i] += work->a * work->x[i];
}

int launch_axpy(int n, double a, const double *x, double *y, cm_stream stream)
{
    return cm_sim_launch_copy(stream, axpy, &(job){(size_t)n, a, x, y}, sizeof(job));
}
