// Work so short that the library's own cost shows.
#include "rows.hpp"

#include <cstring>

namespace
{

constexpr size_t idle_size = 4 * KiB;

void write_and_upload(cm_buffer *buffer, const char *source, size_t size, cm_stream stream)
{
    with_access(buffer, CM_HOST, cm_all(), CM_OVERWRITE, nullptr,
                [&](char *data) { std::memcpy(data, source, size); });
    touch(buffer, CM_DEVICE, CM_READ, stream);
    ok(cm_stream_synchronize(stream));
}

// The host writes `size` bytes, and the device gets them.
struct Message {
    size_t size, repeats;
    Stream stream = make_stream();
    Memory source = pageable_memory(size);
    char *pinned, *device;

    Message(size_t size, size_t repeats, size_t lane)
        : size(size), repeats(sized(repeats, 2)), pinned(scratch(CM_HOST) + lane * size),
          device(scratch(CM_DEVICE) + lane * size)
    {
    }

    Step load() const
    {
        return [*this](Seed seed) { generate(CM_HOST, source, size, seed); };
    }

    void send(char *target, char *shadow) const
    {
        std::memcpy(shadow, source, size);
        plain->copy(target, shadow, size, CM_HOST_TO_DEVICE, stream);
        plain->synchronize(stream);
    }

    Contender on_kept_memory(const std::string &name, double target) const
    {
        return by_hand(name, target)
            .loading(load())
            .repeating(repeats, [*this] { send(device, pinned); })
            .checking([*this](Seed seed) { expect(CM_DEVICE, device, size, seed); });
    }
};

} // namespace

Contest small_contest(size_t lane)
{
    Message message(4 * KiB, 200, lane);
    Mirrored mirrored(message.size);
    auto send = [=] {
        write_and_upload(mirrored.buffer, message.source, message.size, message.stream);
    };
    return {
        ours().loading(message.load()).repeating(message.repeats, send).checking([=](Seed seed) {
            expect(CM_DEVICE, mirrored.device, message.size, seed);
        }),
        message.on_kept_memory("copy and wait", 0.85),
    };
}

// Each repeat begins by dropping the memory of the one before, which leaves the last to check.
Contest temporary_contest(size_t lane)
{
    Message message(sized(MiB, 16 * KiB), 20, lane);
    auto buffer = std::make_shared<Buffer>();
    auto device = std::make_shared<Memory>(), shadow = std::make_shared<Memory>();
    auto with_library = [=] {
        buffer->reset();
        *buffer = make_buffer(message.size);
        write_and_upload(*buffer, message.source, message.size, message.stream);
    };
    auto with_allocation = [=] {
        device->reset();
        shadow->reset();
        *device = plain->device_memory(message.size);
        *shadow = plain->pinned_memory(message.size);
        message.send(*device, *shadow);
    };
    return {
        ours()
            .loading(message.load())
            .repeating(message.repeats, with_library)
            .checking([=](Seed seed) { expect(CM_DEVICE, *buffer, seed); }),
        message.on_kept_memory("memory kept", 0.95),
        usual("allocate and free both sides", 1.8)
            .loading(message.load())
            .repeating(message.repeats, with_allocation)
            .checking([=](Seed seed) { expect(CM_DEVICE, *device, message.size, seed); }),
    };
}

Contest idle_host_contest()
{
    Buffer buffer = make_buffer(idle_size);
    auto use = [buffer, all = cm_all()] {
        cm_access access;
        ok(cm_buffer_acquire_host(buffer, all, CM_READ, &access));
        ok(cm_release(&access));
    };
    return {ours()
                .loading([=](Seed seed) { generate(CM_DEVICE, buffer, seed); })
                .preparing([=](Seed) { use(); })
                .repeating(sized(100'000, 100), use)
                .checking([=](Seed seed) { expect(CM_HOST, buffer, seed); })};
}

Contest idle_device_contest(size_t buffer_count)
{
    Stream stream = make_stream();
    Event event = plain->event();
    size_t repeats = sized(2000, 100);
    std::vector<Buffer> buffers;
    std::vector<cm_request> requests;
    for (size_t i = 0; i < buffer_count; i++) {
        buffers.push_back(make_buffer(idle_size));
        requests.push_back({buffers[i], CM_READ, cm_all()});
    }
    auto accesses = std::make_shared<std::vector<cm_access>>(buffer_count);
    auto use = [=] {
        cm_access *open = accesses->data();
        if (buffer_count == 1) {
            ok(cm_buffer_acquire_device(buffers[0], requests[0].region, CM_READ, stream, open));
            ok(cm_release(open));
        } else {
            ok(cm_acquire_all(requests.data(), buffer_count, stream, open));
            ok(cm_release_all(open, buffer_count));
        }
    };
    return {
        ours()
            .loading([=](Seed seed) {
                for (const Buffer &buffer : buffers)
                    generate(CM_HOST, buffer, seed);
            })
            .preparing(completed(stream, use))
            .repeating(repeats, use)
            .checking([=](Seed seed) {
                for (const Buffer &buffer : buffers)
                    expect(CM_DEVICE, buffer, seed);
            }),
        Contender{Kind::reference, "cudaEventRecord"}
            .preparing([=](Seed) { plain->synchronize(stream); })
            .repeating(repeats, [=] { plain->record(event, stream); }),
    };
}

void rows::small(Report &report)
{
    report.row("small", small_contest());
}

void rows::temporary(Report &report)
{
    report.row("temporary", temporary_contest());
}

void rows::idle_host(Report &report)
{
    report.row("idle-host", idle_host_contest(), 50e-9);
}

void rows::idle_device(Report &report)
{
    report.row("idle-device", idle_device_contest(1), 1e-6);
    report.row("idle-device-8", idle_device_contest(8), 2e-6);
}
