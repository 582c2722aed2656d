// Copies and fills of one range.
#include "rows.hpp"

#include <cstring>

namespace
{

// Adds the two ways to move a range between memory that the device can address.
Contest beside_plain_copies(const Contender &library, cm_side to, char *target, cm_side from,
                            char *source, size_t size, const Stream &stream)
{
    Contender copy = by_hand("cudaMemcpyAsync", 0.98)
                         .loading([=](Seed seed) { generate(from, source, size, seed); })
                         .checking([=](Seed seed) { expect(to, target, size, seed); });
    return {
        library,
        copy.running(completed(
            stream, [=] { plain->copy(target, source, size, direction(from, to), stream); })),
        copy.named("kernel").running(completed(
            stream, [=] { plain->launch(copy_kernel({target}, {source}, size), stream); })),
    };
}

Contest device_copy_contest(size_t size)
{
    Stream stream = make_stream();
    Buffer source = make_buffer(size), target = make_buffer(size);
    Contender library = ours()
                            .loading([=](Seed seed) { generate(CM_DEVICE, source, seed); })
                            .running([=](Seed) {
                                ok(cm_buffer_copy(target, cm_all(), source, cm_all(), stream));
                                ok(cm_stream_synchronize(stream));
                            })
                            .checking([=](Seed seed) { expect(CM_DEVICE, target, seed); });
    return beside_plain_copies(library, CM_DEVICE, second_device_scratch(), CM_DEVICE,
                               scratch(CM_DEVICE), size, stream);
}

Pattern pattern_of(size_t period, Seed seed)
{
    if (period == sizeof(Pattern))
        return {{noise(seed, 0), noise(seed, 1), noise(seed, 2)}};
    Word word = period == 1 ? (seed & 0xff) * 0x0101010101010101U : seed;
    return {{word, word, word}};
}

// Baselines write the pattern that is easiest for them.
Contest fill_contest(const Buffer &buffer, size_t size, size_t period)
{
    Stream stream = make_stream();
    char *device = scratch(CM_DEVICE);
    Contender library =
        ours()
            .running([=](Seed seed) {
                Pattern pattern = pattern_of(period, seed);
                ok(cm_buffer_fill(buffer, cm_range(0, size), &pattern, period, stream));
                ok(cm_stream_synchronize(stream));
            })
            .checking([=](Seed seed) {
                inspect(CM_DEVICE, buffer, [&](char *data) {
                    expect_pattern(CM_DEVICE, data, size, pattern_of(period, seed));
                });
            });
    Contender bytes = by_hand("cudaMemsetAsync", 0.95).checking([=](Seed seed) {
        expect_pattern(CM_DEVICE, device, size, pattern_of(1, seed));
    });
    return {
        library,
        bytes.running([=](Seed seed) {
            plain->set(device, static_cast<uint8_t>(seed), size, stream);
            plain->synchronize(stream);
        }),
        bytes.named("kernel").running([=](Seed seed) {
            plain->launch(fill_kernel(device, size, pattern_of(1, seed).words[0]), stream);
            plain->synchronize(stream);
        }),
    };
}

// Only the methods that can write a pattern, which memset cannot.
Contest pattern_contest(size_t size)
{
    Contest contest = fill_contest(make_buffer(size), size, 8);
    return {contest.front(), contest.back()};
}

// The fill is done when both sides are current.
Contest both_sides_contest(const Mirrored &mirrored, size_t size)
{
    Stream stream = make_stream();
    char *host = scratch(CM_HOST), *device = scratch(CM_DEVICE);
    auto filling = [=](const Contender &contender, char *on_host, char *on_device) {
        return contender.checking([=](Seed seed) {
            expect_pattern(CM_HOST, on_host, size, pattern_of(1, seed));
            expect_pattern(CM_DEVICE, on_device, size, pattern_of(1, seed));
        });
    };
    return {
        filling(ours(), mirrored.host, mirrored.device).running([=](Seed seed) {
            auto byte = static_cast<uint8_t>(seed);
            ok(cm_buffer_fill(mirrored.buffer, cm_all(), &byte, 1, stream));
            touch(mirrored.buffer, CM_HOST, CM_READ, nullptr);
        }),
        filling(usual("fill both sides").slow(3), host, device).running([=](Seed seed) {
            plain->set(device, static_cast<uint8_t>(seed), size, stream);
            std::memset(host, static_cast<uint8_t>(seed), size);
            plain->synchronize(stream);
        }),
    };
}

Contest pageable_contest(cm_side to, size_t size)
{
    Stream stream = make_stream();
    Buffer buffer = make_buffer(size);
    char *host = pageable_scratch(), *pinned = scratch(CM_HOST), *device = scratch(CM_DEVICE);
    bool up = to == CM_DEVICE;
    char *source = up ? host : device, *target = up ? device : host;
    cm_copy_kind kind = direction(opposite(to), to);

    Contender copy = usual("cudaMemcpy", up ? 4 : 2.5)
                         .loading([=](Seed seed) { generate(opposite(to), source, size, seed); })
                         .checking([=](Seed seed) { expect(to, target, size, seed); });
    Contender write = ours()
                          .loading(copy.load)
                          .running([=](Seed) {
                              ok(cm_buffer_write(buffer, cm_all(), host, stream));
                              ok(cm_stream_synchronize(stream));
                          })
                          .checking([=](Seed seed) { expect(CM_DEVICE, buffer, seed); });
    Contender read = ours()
                         .loading([=](Seed seed) { generate(CM_DEVICE, buffer, seed); })
                         .running([=](Seed) { ok(cm_buffer_read(buffer, cm_all(), host, stream)); })
                         .checking(copy.check);
    Contest contest = {
        up ? write : read,
        copy.running(completed(stream, [=] { plain->copy(target, source, size, kind, stream); })),
    };

    // Staging in one piece is a fair method only while the piece is small.
    if (size < large_size / 32)
        contest.push_back(copy.as(Kind::by_hand, "through pinned", 0).running([=](Seed) {
            if (up)
                std::memcpy(pinned, host, size);
            plain->copy(up ? device : pinned, up ? pinned : device, size, kind, stream);
            plain->synchronize(stream);
            if (!up)
                std::memcpy(host, pinned, size);
        }));
    return contest;
}

} // namespace

Contest mirror_contest(cm_side to, size_t size, size_t lane)
{
    Stream stream = make_stream();
    Mirrored mirrored(size);
    Buffer buffer = mirrored.buffer;
    cm_side from = opposite(to);
    Contender library = ours()
                            .loading([=](Seed seed) { generate(from, buffer, seed); })
                            .preparing([=](Seed) {
                                touch(buffer, from, CM_READ_WRITE, stream);
                                ok(cm_stream_synchronize(stream));
                            })
                            .running([=](Seed) {
                                touch(buffer, to, CM_READ, stream);
                                if (to == CM_DEVICE)
                                    ok(cm_stream_synchronize(stream));
                            })
                            .checking([=](Seed seed) { expect(to, mirrored.on(to), size, seed); });
    return beside_plain_copies(library, to, scratch(to) + lane * size, from,
                               scratch(from) + lane * size, size, stream);
}

void rows::upload(Report &report)
{
    report.row("upload", mirror_contest(CM_DEVICE, large_size));
}

void rows::download(Report &report)
{
    report.row("download", mirror_contest(CM_HOST, large_size));
}

void rows::device_copy(Report &report)
{
    report.row("device-copy", device_copy_contest(large_size));
}

void rows::fill(Report &report)
{
    Mirrored mirrored(large_size);
    for (size_t period : {1, 8, 24}) {
        size_t size = large_size - large_size % (period * 4 * KiB);
        report.row("fill-" + std::to_string(period), fill_contest(mirrored.buffer, size, period));
    }
    report.brief_row("fill-both-sides", both_sides_contest(mirrored, large_size));
}

void rows::pageable(Report &report)
{
    report.row("pageable-write", pageable_contest(CM_DEVICE, large_size));
    report.row("pageable-read", pageable_contest(CM_HOST, large_size));
}

void rows::pageable_one_core(Report &report)
{
    // The library counts the cores when it starts, which it does again at its next use.
    ok(cm_shutdown());
    OneCore confined;
    for (cm_side to : {CM_DEVICE, CM_HOST}) {
        Contest contest = pageable_contest(to, large_size / 4);
        contest[1].target = 0.97;
        report.brief_row(to == CM_DEVICE ? "pageable-one-core-write" : "pageable-one-core-read",
                         contest);
    }
    ok(cm_shutdown());
}

void rows::sweep_sizes(Report &report)
{
    using Maker = Contest (*)(size_t);
    const std::pair<std::string, Maker> operations[] = {
        {"upload", [](size_t size) { return mirror_contest(CM_DEVICE, size); }},
        {"download", [](size_t size) { return mirror_contest(CM_HOST, size); }},
        {"device-copy", device_copy_contest},
        {"fill-1", [](size_t size) { return fill_contest(make_buffer(size), size, 1); }},
        {"fill-8", pattern_contest},
        {"pageable-write", [](size_t size) { return pageable_contest(CM_DEVICE, size); }},
        {"pageable-read", [](size_t size) { return pageable_contest(CM_HOST, size); }},
    };
    Sweep pinned("sweep-sizes"), pageable("sweep-sizes-pageable");
    for (const auto &[name, make] : operations) {
        Sweep &sweep = name.rfind("pageable", 0) == 0 ? pageable : pinned;
        for (size_t size = 8; size <= large_size; size *= size >= KiB / 2 && size < 4 * MiB ? 2 : 4)
            sweep.note(report.sweep_point(name + " " + size_text(size), make(size)));
    }
    pinned.finish(report);
    pageable.finish(report);
}
