// Random data, checks of it, and the memory that baselines share. Every call waits for its work.
#pragma once

#include "handle.hpp"
#include "kernels.hpp"

#include <functional>
#include <vector>

// 1 GiB; less in a smoke test.
inline size_t large_size;

// Each is `large_size` long and made at first use, since pinning that much takes most of a second.
char *scratch(cm_side side);
char *second_device_scratch();
char *pageable_scratch();
void free_scratch();

size_t bytes_in(const cm_region &region);

void generate(cm_side side, char *data, const cm_region &region, Seed seed);
void generate(cm_side side, char *data, size_t size, Seed seed);
void generate(cm_side side, cm_buffer *buffer, Seed seed);

// Throws unless `region` of `data` holds what was generated in `origin`.
void expect(cm_side side, const char *data, const cm_region &region, const cm_region &origin,
            Seed seed);
void expect(cm_side side, const char *data, size_t size, Seed seed);
void expect(cm_side side, cm_buffer *buffer, Seed seed);
void expect_pattern(cm_side side, const char *data, size_t size, const Pattern &pattern);
void expect_equal_on_device(const char *data, const char *expected, const cm_region &region);
void expect_on_device(const halo::CheckSums &check);

// Calls `use` with the address of a side that is up to date.
void inspect(cm_side side, cm_buffer *buffer, const std::function<void(char *)> &use);

// A buffer of noise that is current on both sides.
struct Mirrored {
    Buffer buffer;
    char *host, *device;

    explicit Mirrored(size_t size);
    char *on(cm_side side) const { return side == CM_HOST ? host : device; }
};

// `count` different numbers below `limit`, in random order. Each `draw` gives others.
std::vector<int32_t> random_slots(size_t count, size_t limit, size_t draw = 0);
