// Records picked by a pageable index list, into pinned host memory.
#include "rows.hpp"

#include <cstring>

void rows::gather(Report &report)
{
    constexpr size_t width = 64;
    size_t count = sized(100'000, 1000);
    size_t size = count * width, list_size = count * sizeof(int32_t);
    std::vector<int32_t> slots = random_slots(count, large_size / width);
    cm_region picked = cm_indexed(slots.data(), sizeof(int32_t), count, width);

    Stream stream = make_stream();
    Buffer buffer = make_buffer(large_size);
    char *records = scratch(CM_DEVICE);
    char *output = scratch(CM_HOST), *pinned_list = output + size;
    char *packed = second_device_scratch(), *device_list = packed + size;

    auto launch = [&](char *target, char *list) {
        Rows source{records, width, reinterpret_cast<int32_t *>(list)};
        plain->launch(copy_kernel({target, width}, source, width, count), stream);
    };
    auto upload_list = [&] {
        plain->copy(device_list, slots.data(), list_size, CM_HOST_TO_DEVICE, stream);
    };
    auto copy_each = [&] {
        for (size_t i = 0; i < count; i++)
            plain->copy(output + i * width, records + slots[i] * width, width, CM_DEVICE_TO_HOST,
                        stream);
    };
    auto with_uploaded_list = [&] {
        upload_list();
        launch(output, device_list);
    };
    auto with_mapped_list = [&] {
        std::memcpy(pinned_list, slots.data(), list_size);
        launch(output, pinned_list);
    };
    auto packed_on_device = [&] {
        upload_list();
        launch(packed, device_list);
        plain->copy(output, packed, size, CM_DEVICE_TO_HOST, stream);
    };

    Step check = [&](Seed seed) { expect(CM_HOST, output, cm_range(0, size), picked, seed); };
    auto baseline = [&](const Contender &contender, auto queue) {
        return contender.loading([&](Seed seed) { generate(CM_DEVICE, records, large_size, seed); })
            .running(completed(stream, queue))
            .checking(check);
    };
    Contender library =
        ours()
            .loading([&](Seed seed) { generate(CM_DEVICE, buffer, seed); })
            .running([&](Seed) { ok(cm_buffer_read(buffer, picked, output, stream)); })
            .checking(check);
    report.row("gather", {library, baseline(usual("one copy per record", 300).slow(3), copy_each),
                          baseline(by_hand("index upload, kernel", 0.85), with_uploaded_list),
                          baseline(by_hand("mapped indices, kernel", 0.85), with_mapped_list),
                          baseline(by_hand("index upload, kernel, copy", 0.85), packed_on_device)});
}
