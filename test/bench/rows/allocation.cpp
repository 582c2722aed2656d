// Work that needs fresh memory. Freeing what a run made is not timed.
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
    size_t capacity = 0;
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

    void reallocate_exactly(size_t size, size_t needed, cm_stream stream)
    {
        Memory old_host = host, old_device = device;
        capacity = needed;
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

Contender growing(const Contender &baseline, void (GrowingArray::*grow)(size_t, size_t, cm_stream))
{
    Stream stream = make_stream();
    char *source = pageable_scratch();
    auto array = std::make_shared<GrowingArray>();
    auto step = [=](size_t size, size_t next) {
        ((*array).*grow)(size, next, stream);
        char *tail = array->host.get() + size;
        std::memcpy(tail, source + size, next - size);
        plain->copy(array->device.get() + size, tail, next - size, CM_HOST_TO_DEVICE, stream);
    };
    return baseline.loading([=](Seed seed) { generate(CM_HOST, source, large_size, seed); })
        .preparing([=](Seed) { *array = {}; })
        .running(completed(stream, [=] { for_each_growth(large_size, step); }))
        .checking([=](Seed seed) {
            expect(CM_HOST, array->host, large_size, seed);
            expect(CM_DEVICE, array->device, large_size, seed);
        });
}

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
    auto allocate_and_copy = [=] {
        *host = plain->pinned_memory(large_size);
        plain->copy(*host, device, large_size, CM_DEVICE_TO_HOST, stream);
    };
    Contender baseline =
        usual("cudaHostAlloc and copy", 6)
            .slow(3)
            .loading([=](Seed seed) { generate(CM_DEVICE, device, large_size, seed); })
            .preparing([=](Seed) { host->reset(); })
            .running(completed(stream, allocate_and_copy))
            .checking([=](Seed seed) { expect(CM_HOST, *host, large_size, seed); });
    report.row("first-read", {library, baseline});
}

void rows::grow(Report &report)
{
    Stream stream = make_stream();
    char *source = pageable_scratch();
    auto buffer = std::make_shared<Buffer>();
    auto step = [=](size_t size, size_t next) {
        if (size)
            ok(cm_buffer_resize(*buffer, next, stream));
        else
            *buffer = make_buffer(next);
        with_access(*buffer, CM_HOST, cm_range(size, next - size), CM_OVERWRITE, nullptr,
                    [&](char *tail) { std::memcpy(tail, source + size, next - size); });
        touch(*buffer, CM_DEVICE, CM_READ, stream);
    };
    Contender doubling =
        growing(by_hand("doubling on huge pages", 0.9), &GrowingArray::double_if_full);
    Contender exact =
        growing(usual("exact reallocation", 25).slow(1), &GrowingArray::reallocate_exactly);
    Contender library = ours()
                            .loading(doubling.load)
                            .preparing(emptying_caches(buffer))
                            .running([=](Seed) {
                                for_each_growth(large_size, step);
                                ok(cm_stream_synchronize(stream));
                            })
                            .checking([=](Seed seed) {
                                expect(CM_DEVICE, *buffer, seed);
                                expect(CM_HOST, *buffer, seed);
                            });
    report.row("grow", {library, doubling, exact});
}
