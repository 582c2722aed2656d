#include "data.hpp"

#include "host.hpp"
#include "library.hpp"
#include "plain.hpp"

#include <random>

namespace
{

struct Shared {
    Memory pinned, device, second_device, pageable, verdict;
} shared;

char *made_once(Memory &memory, Memory (Plain::*allocate)(size_t), size_t size)
{
    if (!memory.get())
        memory = (plain->*allocate)(size);
    return memory;
}

void run(cm_side side, const Kernel &kernel)
{
    if (side == CM_HOST)
        return run_on_host(kernel);
    plain->launch(kernel, nullptr);
    plain->synchronize(nullptr);
}

template <class Check>
void run_check(cm_side side, Check check)
{
    char *verdict = made_once(shared.verdict, &Plain::pinned_memory, sizeof(uint32_t));
    check.wrong = reinterpret_cast<uint32_t *>(verdict);
    *check.wrong = 0;
    run(side, check);
    if (*check.wrong)
        throw std::runtime_error("word " + std::to_string(*check.wrong - 1) + " of " +
                                 std::to_string(check.count) + " is wrong on the " +
                                 (side == CM_HOST ? "host" : "device"));
}

size_t words_in(const cm_region &region)
{
    return bytes_in(region) / sizeof(Word);
}

} // namespace

char *scratch(cm_side side)
{
    return side == CM_HOST ? made_once(shared.pinned, &Plain::pinned_memory, large_size)
                           : made_once(shared.device, &Plain::device_memory, large_size);
}

char *second_device_scratch()
{
    return made_once(shared.second_device, &Plain::device_memory, large_size);
}

char *pageable_scratch()
{
    if (!shared.pageable.get()) {
        shared.pageable = pageable_memory(large_size);
        generate(CM_HOST, shared.pageable, large_size, 0);
    }
    return shared.pageable;
}

void free_scratch()
{
    shared = {};
}

size_t bytes_in(const cm_region &region)
{
    return region.width * region.rows * (region.kind == CM_REGION_BOX ? region.slices : 1);
}

void generate(cm_side side, char *data, const cm_region &region, Seed seed)
{
    run(side, Generate{words_in(region), data, region, seed});
}

void generate(cm_side side, char *data, size_t size, Seed seed)
{
    generate(side, data, cm_range(0, size), seed);
}

void generate(cm_side side, cm_buffer *buffer, Seed seed)
{
    with_access(buffer, side, cm_all(), CM_OVERWRITE, nullptr,
                [&](char *data) { generate(side, data, cm_buffer_size(buffer), seed); });
    ok(cm_buffer_wait(buffer, cm_all()));
}

void expect(cm_side side, const char *data, const cm_region &region, const cm_region &origin,
            Seed seed)
{
    run_check(side, CheckNoise{words_in(origin), data, region, origin, seed, nullptr});
}

void expect(cm_side side, const char *data, size_t size, Seed seed)
{
    expect(side, data, cm_range(0, size), cm_range(0, size), seed);
}

void expect(cm_side side, cm_buffer *buffer, Seed seed)
{
    inspect(side, buffer, [&](char *data) { expect(side, data, cm_buffer_size(buffer), seed); });
}

void expect_pattern(cm_side side, const char *data, size_t size, const Pattern &pattern)
{
    run_check(side, CheckPattern{size / sizeof(Word), data, pattern, nullptr});
}

void expect_equal_on_device(const char *data, const char *expected, const cm_region &region)
{
    run_check(CM_DEVICE, CheckEqual{words_in(region), data, expected, region, nullptr});
}

void expect_on_device(const halo::CheckSums &check)
{
    run_check(CM_DEVICE, check);
}

void inspect(cm_side side, cm_buffer *buffer, const std::function<void(char *)> &use)
{
    with_access(buffer, side, cm_all(), CM_READ, nullptr, use);
    ok(cm_buffer_wait(buffer, cm_all()));
}

Mirrored::Mirrored(size_t size) : buffer(make_buffer(size))
{
    generate(CM_DEVICE, buffer, 0);
    device = touch(buffer, CM_DEVICE, CM_READ, nullptr);
    host = touch(buffer, CM_HOST, CM_READ, nullptr);
    ok(cm_buffer_wait(buffer, cm_all()));
}

std::vector<int32_t> random_slots(size_t count, size_t limit, size_t draw)
{
    std::mt19937_64 random(count + draw);
    std::vector<bool> taken(limit);
    std::vector<int32_t> slots;
    while (slots.size() < count) {
        size_t slot = random() % limit;
        if (!taken[slot])
            slots.push_back(static_cast<int32_t>(slot));
        taken[slot] = true;
    }
    return slots;
}
