// A device array that grows at one address, in steps of a tenth. A kernel fills each new tail.
#include "rows.hpp"

namespace
{

struct Growth {
    size_t most = sized(plain->device_size(), 8 * MiB), end;
    Stream stream = make_stream();
    Buffer buffer;
    std::unique_ptr<AddressRange> range;
    double worst_share = 0; // The buffer's memory over its size.

    explicit Growth(size_t end) : end(end) {}

    void fill(char *tail, size_t size, Seed seed) const
    {
        plain->launch(Fill<Word>{size / sizeof(Word), reinterpret_cast<Word *>(tail), seed},
                      stream);
    }

    // In pieces, since a kernel counts in 32 bits.
    void check(const char *data, Seed seed) const
    {
        for (size_t at = 0; at < end; at += GiB)
            expect_pattern(CM_DEVICE, data + at, std::min(GiB, end - at), {{seed, seed, seed}});
    }

    void grow_buffer(Seed seed)
    {
        cm_buffer *made;
        ok(cm_buffer_create_stable(0, most, nullptr, &made));
        buffer = {made, cm_buffer_decref};
        char *address = nullptr;
        for_each_growth(end, [&](size_t size, size_t next) {
            ok(cm_buffer_resize(buffer, next, stream));
            with_access(buffer, CM_DEVICE, cm_range(size, next - size), CM_OVERWRITE, stream,
                        [&](char *tail) {
                            address = size ? address : tail;
                            if (tail != address + size)
                                throw std::runtime_error("the buffer has moved");
                            fill(tail, next - size, seed);
                        });
            auto memory = static_cast<double>(cm_count(buffer, CM_COUNT_DEVICE_BYTES));
            worst_share = std::max(worst_share, memory / static_cast<double>(next));
        });
        plain->synchronize(stream);
    }

    void grow_range(Seed seed)
    {
        range = plain->reserve(most);
        for_each_growth(end, [&](size_t size, size_t next) {
            range->map_up_to(next);
            fill(range->data() + size, next - size, seed);
        });
        plain->synchronize(stream);
    }

    Contender with_library()
    {
        return ours()
            .running([this](Seed seed) { grow_buffer(seed); })
            .checking([this](Seed seed) {
                inspect(CM_DEVICE, buffer, [&](char *data) { check(data, seed); });
            })
            .finishing([this](Seed) {
                buffer.reset();
                ok(cm_trim());
            });
    }

    Contender with_driver(double target)
    {
        return by_hand("cuMemCreate and cuMemMap", target)
            .running([this](Seed seed) { grow_range(seed); })
            .checking([this](Seed seed) { check(range->data(), seed); })
            .finishing([this](Seed) { range.reset(); });
    }
};

} // namespace

void rows::grow_stable(Report &report)
{
    ok(cm_trim());
    Growth growth(large_size);
    report.brief_row("grow-stable", {growth.with_library(), growth.with_driver(0.8)});

    Growth filling(sized(plain->device_size(), 8 * MiB) / 10 * 9 / KiB * KiB);
    report.row("grow-stable-90-percent", {filling.with_library().slow(1)});
    report.figure("grow-stable-memory", std::max(growth.worst_share, filling.worst_share), "x",
                  1.125);
}
