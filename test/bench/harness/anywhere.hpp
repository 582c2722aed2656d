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

// The random word that belongs at `offset`. Read as a double, it is finite.
ANYWHERE inline Word noise(Seed seed, size_t offset)
{
    Word mixed = (offset + 1) * 0x9e3779b97f4a7c15U;
    return (mixed ^ (mixed >> 29) ^ seed) & ~(Word{1} << 62);
}
