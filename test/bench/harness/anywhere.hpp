// What all kernels share.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

using Seed = uint64_t;
using Word = uint64_t;

struct alignas(16) WordPair {
    Word low, high;
};

// Of a box in a 3D grid of boxes.
constexpr uint32_t neighbour_count = 26;

// The random word that belongs at `offset`. Read as a double, it is finite.
ANYWHERE inline Word noise(Seed seed, size_t offset)
{
    Word mixed = (offset + 1) * 0x9e3779b97f4a7c15U;
    return (mixed ^ (mixed >> 29) ^ seed) & ~(Word{1} << 62);
}

// Counts up atomically, and returns the count before.
ANYWHERE inline uint32_t take_ticket(uint32_t *counter)
{
#ifdef __CUDA_ARCH__
    return atomicAdd(counter, 1U);
#else
    return __atomic_fetch_add(counter, 1U, __ATOMIC_RELAXED);
#endif
}

ANYWHERE inline void add_atomically(double *target, double value)
{
#ifdef __CUDA_ARCH__
    atomicAdd(target, value);
#else
    double seen, sum;
    __atomic_load(target, &seen, __ATOMIC_RELAXED);
    do
        sum = seen + value;
    while (
        !__atomic_compare_exchange(target, &seen, &sum, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
#endif
}
