/* The model's kernels. A probe compares memory with what the model expects, and then writes. A mix
 * computes from its inputs, since a step's replay can carry no expected values. */
#ifndef MODEL_PROBE_H
#define MODEL_PROBE_H

#include <cmbuffer.h>

#ifdef __CUDACC__
#define PROBE_FUNCTION static inline __device__
#else
#define PROBE_FUNCTION static inline
#endif

CM_BEGIN_DECLS

/* A byte's value, or UNDEFINED: neither compared nor written. */
typedef int16_t cell;
#define UNDEFINED ((cell)-1)

typedef struct probe {
    volatile uint8_t *data;
    size_t size;
    const cell *expected; /* May be NULL. */
    const cell *written;  /* May be NULL. */
    uint32_t microseconds;
    uint32_t finished;
    uint64_t mismatch; /* 0, or (offset + 1) * 256 + the byte found there. */
    size_t step;
    struct probe *next;
} probe;

PROBE_FUNCTION void probe_compare(probe *work, size_t first, size_t stride)
{
    const probe own = *work;
    for (size_t i = first; own.expected && i < own.size; i += stride) {
        if (own.expected[i] == UNDEFINED)
            continue;
        const uint8_t found = own.data[i];
        if (found != own.expected[i]) {
            work->mismatch = (i + 1) * 256 + found;
            return;
        }
    }
}

PROBE_FUNCTION void probe_write(probe *work, size_t first, size_t stride)
{
    const probe own = *work;
    for (size_t i = first; own.written && i < own.size; i += stride)
        if (own.written[i] != UNDEFINED)
            own.data[i] = (uint8_t)own.written[i];
    if (first == 0)
        work->finished = 1;
}

/* `work` and its cells are pinned memory. Returns NULL, or the name of CUDA's error. */
const char *probe_launch_on_gpu(cm_stream stream, probe *work);

/* It has no padding, since checking mode compares a step's kernel arguments. */
typedef struct mix {
    volatile uint8_t *target;       /* The first byte of a box. */
    const volatile uint8_t *source; /* Read round and round; NULL if it has no bytes. */
    size_t source_size, count;
    size_t width, rows, row_pitch, slice_pitch;
    uint32_t microseconds;
    uint16_t term;
    uint16_t keeps; /* Whether the target's old value counts. */
} mix;

PROBE_FUNCTION uint8_t mix_of(unsigned old, unsigned input, unsigned term)
{
    return (uint8_t)(old * 3 + input * 5 + term);
}

PROBE_FUNCTION volatile uint8_t *mix_target(const mix *work, size_t i)
{
    const size_t row = i / work->width;
    return work->target + row / work->rows * work->slice_pitch +
           row % work->rows * work->row_pitch + i % work->width;
}

PROBE_FUNCTION uint8_t mix_value(const mix *work, size_t i)
{
    return mix_of(work->keeps ? *mix_target(work, i) : 0,
                  work->source ? work->source[i % work->source_size] : 0, work->term);
}

const char *mix_launch_on_gpu(cm_stream stream, mix work);

CM_END_DECLS

#endif
