/* A seeded generator (SplitMix64) that does not depend on the C library. */
#ifndef MODEL_RANDOM_H
#define MODEL_RANDOM_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += 0x9E3779B97F4A7C15U;
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31);
}

/* 0 if `limit` is 0. */
static inline size_t random_below(uint64_t *state, size_t limit)
{
    return limit ? random_next(state) % limit : 0;
}

#endif
