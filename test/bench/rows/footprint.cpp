// What it costs to start the library, and to keep a buffer.
#include "rows.hpp"

#include <cstring>

namespace
{

struct Stage {
    std::string name;
    double seconds, resident, pinned;
};

// A process starts only once, so this is measured whichever rows are chosen.
std::vector<Stage> stages;

double count(cm_counter counter)
{
    return static_cast<double>(cm_count(nullptr, counter));
}

double pinned_bytes()
{
    return count(CM_COUNT_STAGING_BYTES) + count(CM_COUNT_HOST_BYTES) +
           count(CM_COUNT_CACHED_HOST_BYTES);
}

void run_stage(const std::string &name, const std::function<void()> &work)
{
    double resident_before = resident_bytes();
    double seconds = seconds_for(work);
    double resident = resident_bytes() - resident_before;
    stages.push_back({name, seconds, resident, stages.empty() ? 0 : pinned_bytes()});
}

void use_both_sides(cm_buffer *buffer)
{
    with_access(buffer, CM_HOST, cm_all(), CM_OVERWRITE, nullptr,
                [&](char *data) { std::memset(data, 1, cm_buffer_size(buffer)); });
    touch(buffer, CM_DEVICE, CM_READ, nullptr);
    ok(cm_buffer_wait(buffer, cm_all()));
}

// The simulated device takes its memory from the heap too.
double bookkeeping_bytes()
{
    return heap_bytes() - (plain == host_stand_in() ? count(CM_COUNT_DEVICE_BYTES) : 0);
}

} // namespace

void start()
{
    Buffer first;
    run_stage("cuda-context", [] { plain = start_cuda(); });
    run_stage("init", [] { ok(cm_init()); });
    run_stage("first-buffer", [&] { first = make_buffer(3 * KiB); });
    run_stage("first-upload", [&] { use_both_sides(first); });
    run_stage("first-kernel", [&] {
        Pattern pattern = {{1, 2, 3}};
        ok(cm_buffer_fill(first, cm_all(), &pattern, sizeof pattern, nullptr));
        ok(cm_buffer_wait(first, cm_all()));
    });
    if (std::strcmp(cm_backend_name(), "sim") == 0)
        plain = host_stand_in();
    if (!plain)
        throw std::runtime_error("the library found a GPU, but this program cannot use it");
}

void rows::footprint(Report &report)
{
    for (const Stage &stage : stages) {
        report.figure(stage.name + "-time", stage.seconds, "s");
        report.figure(stage.name + "-resident", stage.resident, "B");
        report.figure(stage.name + "-pinned-so-far", stage.pinned, "B");
    }

    ok(cm_trim());
    std::vector<std::unique_ptr<cm_buffer, void (*)(cm_buffer *)>> buffers;
    size_t buffer_count = sized(10'000, 1000);
    buffers.reserve(buffer_count);
    double before = bookkeeping_bytes();
    auto each = [&] { return (bookkeeping_bytes() - before) / static_cast<double>(buffer_count); };
    while (buffers.size() < buffer_count) {
        cm_buffer *buffer;
        ok(cm_buffer_create(256, nullptr, &buffer));
        buffers.emplace_back(buffer, cm_buffer_decref);
    }
    report.figure("heap-per-new-buffer", each(), "B");
    for (const auto &buffer : buffers)
        use_both_sides(buffer.get());
    report.figure("heap-per-used-buffer", each(), "B");
}
