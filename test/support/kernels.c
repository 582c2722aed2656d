#include "kernels.h"

#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void run(void *argument)
{
    job *work = argument;
    for (size_t i = 0; i < work->count; i++)
        job_step(work, i);
}

/* Returns NULL, or why it failed. */
static const char *try_launch(cm_stream stream, job work)
{
#ifdef HAVE_CUDA
    if (strcmp(cm_backend_name(), "cuda") == 0)
        return job_launch_on_gpu(stream, work);
#endif
    return cm_sim_launch_copy(stream, run, &work, sizeof work) == CM_OK ? NULL : cm_last_error();
}

static void launch(cm_stream stream, job work)
{
    const char *error = work.count ? try_launch(stream, work) : NULL;
    if (error) {
        fprintf(stderr, "test kernel %d did not launch: %s\n", (int)work.kind, error);
        abort();
    }
}

void kernel_set(cm_stream stream, void *words, size_t count, uint32_t value)
{
    launch(stream, (job){.kind = JOB_SET, .count = count, .target = words, .value = value});
}

void kernel_add(cm_stream stream, void *words, size_t count, uint32_t value)
{
    launch(stream, (job){.kind = JOB_ADD, .count = count, .target = words, .value = value});
}

void kernel_copy(cm_stream stream, void *target, const void *source, size_t size)
{
    launch(stream, (job){.kind = JOB_COPY, .count = size, .target = target, .source = source});
}

void kernel_transform(cm_stream stream, void *data, cm_region box, uint8_t factor, uint8_t term)
{
    launch(stream, (job){.kind = JOB_TRANSFORM,
                         .count = box.width * box.rows * box.slices,
                         .target = data,
                         .value = term,
                         .factor = factor,
                         .box = box});
}

void kernel_delay(cm_stream stream, unsigned microseconds)
{
    kernel_gate(stream, NULL, microseconds);
}

void kernel_gate(cm_stream stream, volatile uint32_t *words, unsigned microseconds)
{
    job work = {.kind = JOB_WAIT, .count = 1, .target = (void *)words, .value = microseconds};
    launch(stream, work);
}
