// Work that needs fresh memory. Only grow times the freeing of what a run made.
#include "rows.hpp"

#include <algorithm>
#include <cstring>

namespace
{

Step emptying_caches(const std::shared_ptr<Buffer> &buffer)
{
    return [=](Seed) {
        buffer->reset();
        ok(cm_trim());
    };
}

// Eight threads share the first touch, which for the old bytes is their copy.
Memory pinned_huge_copy(const char *old, size_t old_size, size_t capacity)
{
    constexpr size_t page = 4 * KiB;
    constexpr size_t threads = 8;
    Memory pages = huge_pages(capacity);
    char *data = pages;
    in_parallel(threads, threads, [=](size_t begin, size_t end) {
        size_t first = old_size * begin / threads, last = old_size * end / threads;
        std::copy(old + first, old + last, data + first);
        size_t fresh = capacity - old_size;
        for (size_t at = fresh * begin / threads; at < fresh * end / threads; at += page)
            data[old_size + at] = 0;
    });
    return plain->pin(pages, capacity);
}

struct GrowingArray {
    Memory host, device;
    size_t capacity = 0, peak_capacity = 0; // The peak is of old and new together.
    std::vector<Memory> retired;

    // Like a cache, it does not stop to free the old memory.
    void double_if_full(size_t size, size_t needed, cm_stream stream)
    {
        if (needed <= capacity)
            return;
        retired.insert(retired.end(), {host, device});
        capacity = std::max(needed, 2 * capacity);
        move_device_side(size, stream);
        host = pinned_huge_copy(host, size, capacity);
    }

    void double_as_a_vector(size_t size, size_t needed, cm_stream stream)
    {
        if (needed <= capacity)
            return;
        Memory old_host = host, old_device = device;
        peak_capacity = capacity + std::max(needed, 2 * capacity);
        capacity = std::max(needed, 2 * capacity);
        move_device_side(size, stream);
        host = plain->pinned_memory(capacity);
        std::copy_n(old_host.get(), size, host.get());
        plain->synchronize(stream);
    }

    void move_device_side(size_t size, cm_stream stream)
    {
        Memory larger = plain->device_memory(capacity);
        if (size)
            plain->copy(larger, device, size, CM_DEVICE_TO_DEVICE, stream);
        device = larger;
    }
};

using Doubling = void (GrowingArray::*)(size_t, size_t, cm_stream);

// Appends to an array on the host and uploads the new bytes, until it has `end` of them.
struct Growth {
    size_t end;
    Stream stream = make_stream();
    char *source = pageable_scratch();
    std::shared_ptr<Buffer> buffer = std::make_shared<Buffer>();
    double peak = 0;

    Step load() const
    {
        return [this](Seed seed) { generate(CM_HOST, source, end, seed); };
    }

    // Outgrown memory may be gone when the call returns, so it is counted before.
    void resize(size_t size)
    {
        double before = held_bytes(CM_HOST) + held_bytes(CM_DEVICE);
        size_t capacity = cm_buffer_capacity(*buffer);
        ok(cm_buffer_resize(*buffer, size, stream));
        uint64_t taken =
            cm_count(*buffer, CM_COUNT_HOST_BYTES) + cm_count(*buffer, CM_COUNT_DEVICE_BYTES);
        if (cm_buffer_capacity(*buffer) != capacity)
            peak = std::max(peak, before + static_cast<double>(taken));
    }

    Contender with_library()
    {
        auto step = [this](size_t size, size_t next) {
            if (size)
                resize(next);
            else
                *buffer = make_buffer(next);
            with_access(*buffer, CM_HOST, cm_range(size, next - size), CM_OVERWRITE, nullptr,
                        [&](char *tail) { std::memcpy(tail, source + size, next - size); });
            touch(*buffer, CM_DEVICE, CM_READ, stream);
        };
        return ours()
            .loading(load())
            .preparing(emptying_caches(buffer))
            .running([this, step](Seed) {
                for_each_growth(end, step);
                ok(cm_stream_synchronize(stream));
            })
            .checking([this](Seed seed) {
                expect(CM_DEVICE, *buffer, seed);
                expect(CM_HOST, *buffer, seed);
            });
    }

    Contender baseline(const Contender &contender, GrowingArray &array, Doubling grow) const
    {
        auto step = [this, &array, grow](size_t size, size_t next) {
            (array.*grow)(size, next, stream);
            char *tail = array.host.get() + size;
            std::memcpy(tail, source + size, next - size);
            plain->copy(array.device.get() + size, tail, next - size, CM_HOST_TO_DEVICE, stream);
        };
        return contender.loading(load())
            .preparing([&array](Seed) { array = {}; })
            .running(completed(stream, [this, step] { for_each_growth(end, step); }))
            .checking([this, &array](Seed seed) {
                expect(CM_HOST, array.host, end, seed);
                expect(CM_DEVICE, array.device, end, seed);
            });
    }
};

} // namespace

void rows::first_read(Report &report)
{
    Stream stream = make_stream();
    auto buffer = std::make_shared<Buffer>();
    auto host = std::make_shared<Memory>();
    char *device = scratch(CM_DEVICE);
    Contender library = ours()
                            .preparing([=](Seed seed) {
                                emptying_caches(buffer)(seed);
                                *buffer = make_buffer(large_size);
                                generate(CM_DEVICE, *buffer, seed);
                            })
                            .running([=](Seed) { touch(*buffer, CM_HOST, CM_READ, nullptr); })
                            .checking([=](Seed seed) { expect(CM_HOST, *buffer, seed); });
    auto baseline = [=](const Contender &contender, Memory (*allocate)()) {
        auto allocate_and_copy = [=] {
            *host = allocate();
            plain->copy(*host, device, large_size, CM_DEVICE_TO_HOST, stream);
        };
        return contender.loading([=](Seed seed) { generate(CM_DEVICE, device, large_size, seed); })
            .preparing([=](Seed) { host->reset(); })
            .running(completed(stream, allocate_and_copy))
            .checking([=](Seed seed) { expect(CM_HOST, *host, large_size, seed); });
    };
    report.row("first-read", {library,
                              baseline(by_hand("huge pages, registered, copy"),
                                       [] { return pinned_huge_copy(nullptr, 0, large_size); }),
                              baseline(usual("cudaHostAlloc and copy", 6).slow(3),
                                       [] { return plain->pinned_memory(large_size); })});
}

// It ends between two doublings, and gives all memory back. The peaks are of both sides together.
void rows::grow(Report &report)
{
    Growth growth{large_size / 8 * 5};
    GrowingArray own, vector;
    double usual_peak = 0;
    auto free_vector = [&](Seed) {
        usual_peak = 2 * static_cast<double>(vector.peak_capacity);
        vector = {};
    };
    report.row("grow", {growth.with_library().finishing(emptying_caches(growth.buffer)),
                        growth
                            .baseline(by_hand("doubling on huge pages", 0.9).slow(3), own,
                                      &GrowingArray::double_if_full)
                            .finishing([&](Seed) { own = {}; }),
                        growth
                            .baseline(usual("doubling with cudaHostAlloc").slow(1), vector,
                                      &GrowingArray::double_as_a_vector)
                            .finishing(free_vector)});
    report.figure("grow-memory", growth.peak, "B");
    if (usual_peak > 0)
        report.figure("grow-usual-memory", usual_peak, "B");
}
