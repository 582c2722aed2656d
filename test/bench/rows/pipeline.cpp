// Chunks go up, through a kernel and down again, on three streams.
#include "rows.hpp"

void rows::pipeline(Report &report)
{
    size_t chunk = large_size / 16;
    Stream up = make_stream(), compute = make_stream(), down = make_stream();
    auto launch = [&](char *data) {
        plain->launch(FlipBits{chunk / sizeof(Word), reinterpret_cast<Word *>(data)}, compute);
    };

    Mirrored mirrored(large_size);
    cm_buffer *buffer = mirrored.buffer;
    Contender library =
        ours()
            .loading([&](Seed seed) { generate(CM_HOST, buffer, seed); })
            .preparing([&](Seed) { touch(buffer, CM_HOST, CM_READ_WRITE, nullptr); })
            .running([&](Seed) {
                for (size_t offset = 0; offset < large_size; offset += chunk) {
                    cm_region range = cm_range(offset, chunk);
                    ok(cm_buffer_prefetch(buffer, range, CM_DEVICE, up));
                    with_access(buffer, CM_DEVICE, range, CM_READ_WRITE, compute, launch);
                    ok(cm_buffer_prefetch(buffer, range, CM_HOST, down));
                }
                ok(cm_buffer_wait(buffer, cm_all()));
            })
            .checking([&](Seed seed) { expect(CM_HOST, mirrored.host, large_size, seed ^ 1); });

    char *host = scratch(CM_HOST), *device = scratch(CM_DEVICE);
    Event uploaded = plain->event(), computed = plain->event();
    auto queue = [&] {
        for (size_t offset = 0; offset < large_size; offset += chunk) {
            plain->copy(device + offset, host + offset, chunk, CM_HOST_TO_DEVICE, up);
            plain->record(uploaded, up);
            plain->wait(compute, uploaded);
            launch(device + offset);
            plain->record(computed, compute);
            plain->wait(down, computed);
            plain->copy(host + offset, device + offset, chunk, CM_DEVICE_TO_HOST, down);
        }
    };
    Contender baseline =
        by_hand("three streams and events", 0.95)
            .loading([&](Seed seed) { generate(CM_HOST, host, large_size, seed); })
            .running(completed(down, queue))
            .checking([&](Seed seed) { expect(CM_HOST, host, large_size, seed ^ 1); });
    report.row("pipeline", {library, baseline});
}
