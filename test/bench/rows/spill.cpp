// Kernels that each use one of twelve fields, on a device with room for eight.
#include "rows.hpp"

#include <list>
#include <optional>
#include <random>

namespace
{

constexpr size_t field_count = 12, fitting = 8;

// With 0, there is no budget.
struct Budget : Restart {
    explicit Budget(size_t size) : Restart("device_budget", size ? std::to_string(size) + "B" : "")
    {
    }
};

enum class Order {
    cycle,
    back_and_forth,
    random,
    rare // Seven fields at random, and one of the others in a tenth of the uses.
};

struct Workload {
    bool unequal = false, half_read_only = false;
    Order order = Order::cycle;

    // The fields of one run, in which a cycle is as many uses as there are fields.
    std::vector<size_t> uses(size_t cycles) const
    {
        constexpr size_t busy = fitting - 1;
        std::minstd_rand random; // NOLINT(cert-msc32-c,cert-msc51-cpp): all get the same order.
        std::vector<size_t> fields(cycles * field_count);
        for (size_t i = 0; i < fields.size(); i++) {
            bool backwards = order == Order::back_and_forth && i / field_count % 2;
            if (order == Order::random)
                fields[i] = random() % field_count;
            else if (order == Order::rare)
                fields[i] =
                    random() % 10 ? random() % busy : busy + random() % (field_count - busy);
            else
                fields[i] = backwards ? field_count - 1 - i % field_count : i % field_count;
        }
        return fields;
    }

    static size_t mean_size() { return large_size / 4; }
    // With a little to spare, for the library's own tables.
    static size_t room_for(size_t fields) { return fields * mean_size() + mean_size() / 16; }

    // Unequal sizes are 5 to 11 eighths of the mean.
    size_t size(size_t field) const
    {
        constexpr size_t eighths[field_count] = {5, 11, 8, 6, 10, 7, 9, 11, 5, 8, 10, 6};
        return unequal ? mean_size() / 8 * eighths[field] : mean_size();
    }

    bool is_written(size_t field) const { return !half_read_only || field % 2 == 0; }
};

struct WithLibrary {
    std::vector<Buffer> buffers;

    explicit WithLibrary(const Workload &workload)
    {
        while (buffers.size() < field_count)
            buffers.push_back(make_buffer(workload.size(buffers.size())));
    }

    template <class Use>
    void use(size_t field, cm_intent intent, cm_stream stream, Use work) const
    {
        with_access(buffers[field], CM_DEVICE, cm_region{}, intent, stream, work);
    }

    void save(size_t field, cm_stream stream) const
    {
        ok(cm_buffer_prefetch(buffers[field], cm_all(), CM_HOST, stream));
    }

    // Transfers that were started for the next cycle belong to the time too.
    void wait() const
    {
        for (const Buffer &buffer : buffers)
            ok(cm_buffer_wait(buffer, cm_all()));
    }
};

// Evicts the least recently used fields, and then uploads, all on one stream. Each field keeps its
// own place on the device, so this pays for no allocation.
struct LeastRecentlyUsed {
    const Workload &workload;
    char *host, *device;
    std::list<size_t> resident = {}; // The next victim is first.
    size_t used = 0;
    bool newer_on_device[field_count] = {};

    size_t offset(size_t field) const
    {
        return field ? offset(field - 1) + workload.size(field - 1) : 0;
    }

    void save(size_t field, cm_stream stream)
    {
        if (newer_on_device[field])
            plain->copy(host + offset(field), device + offset(field), workload.size(field),
                        CM_DEVICE_TO_HOST, stream);
        newer_on_device[field] = false;
    }

    void make_room(size_t size, cm_stream stream)
    {
        for (; used + size > Workload::room_for(fitting); resident.pop_front()) {
            save(resident.front(), stream);
            used -= workload.size(resident.front());
        }
        used += size;
    }

    template <class Use>
    void use(size_t field, cm_intent intent, cm_stream stream, Use work)
    {
        if (std::find(resident.begin(), resident.end(), field) == resident.end()) {
            make_room(workload.size(field), stream);
            if (intent != CM_OVERWRITE)
                plain->copy(device + offset(field), host + offset(field), workload.size(field),
                            CM_HOST_TO_DEVICE, stream);
        }
        resident.remove(field);
        resident.push_back(field);
        newer_on_device[field] |= intent != CM_READ;
        work(device + offset(field));
    }

    void wait() const {}
};

// Loading and checking go through the fields as a cycle does.
template <class Fields>
struct Cycles {
    const Workload &workload;
    Fields fields;
    Stream stream = make_stream();
    Memory verdict = plain->pinned_memory(sizeof(uint32_t));
    uint32_t *wrong = reinterpret_cast<uint32_t *>(verdict.get());

    size_t words(size_t field) const { return workload.size(field) / sizeof(Word); }

    void wait()
    {
        plain->synchronize(stream);
        fields.wait();
    }

    void load(Seed seed)
    {
        *wrong = 0;
        for (size_t f = 0; f < field_count; f++) {
            fields.use(f, CM_OVERWRITE, stream, [&](char *data) {
                plain->launch(
                    Generate{words(f), data, cm_range(0, workload.size(f)), noise(seed, f)},
                    stream);
            });
            if (!workload.is_written(f))
                fields.save(f, stream);
        }
        wait();
    }

    void compare(size_t field, Seed seed)
    {
        cm_region all = cm_range(0, workload.size(field));
        fields.use(field, CM_READ, stream, [&](char *data) {
            plain->launch(CheckNoise{words(field), data, all, all, seed, wrong}, stream);
        });
    }

    static Word bit_of(size_t use) { return Word{1} << use % 31; }

    // Each use flips a bit of a written field, or compares another.
    void run(Seed seed, size_t cycles)
    {
        std::vector<size_t> uses = workload.uses(cycles);
        for (size_t i = 0; i < uses.size(); i++) {
            size_t f = uses[i];
            if (!workload.is_written(f)) {
                compare(f, noise(seed, f));
                continue;
            }
            fields.use(f, CM_READ_WRITE, stream, [&](char *data) {
                plain->launch(FlipBits{words(f), reinterpret_cast<Word *>(data), bit_of(i)},
                              stream);
            });
        }
        wait();
    }

    void check(Seed seed, size_t cycles)
    {
        std::vector<size_t> uses = workload.uses(cycles);
        Word flipped[field_count] = {};
        for (size_t i = 0; i < uses.size(); i++)
            flipped[uses[i]] ^= bit_of(i);
        for (size_t f = 0; f < field_count; f++)
            compare(f, noise(seed, f) ^ (workload.is_written(f) ? flipped[f] : 0));
        wait();
        if (*wrong)
            throw std::runtime_error("word " + std::to_string(*wrong - 1) + " of a field is wrong");
    }

    Contender timing(const Contender &contender, size_t cycles)
    {
        return contender.loading([this](Seed seed) { load(seed); })
            .counting(cycles)
            .running([this, cycles](Seed seed) { run(seed, cycles); })
            .checking([this, cycles](Seed seed) { check(seed, cycles); });
    }
};

void spill_row(Report &report, const std::string &name, const Workload &workload, char *host,
               char *device)
{
    const bool is_cycle = workload.order == Order::cycle;
    // The victims rotate, so fewer cycles would make the time depend on where they start.
    constexpr size_t cycles = field_count;
    Cycles<WithLibrary> with{workload, WithLibrary(workload)};
    Cycles<LeastRecentlyUsed> without{workload, {workload, host, device}};
    Contender library = with.timing(ours(), cycles);
    std::vector<uint64_t> uploads;
    auto counting_uploads = [&](Seed seed) {
        uint64_t before = cm_count(nullptr, CM_COUNT_UPLOADS);
        library.run(seed);
        uploads.push_back(cm_count(nullptr, CM_COUNT_UPLOADS) - before);
    };
    report.brief_row(
        name,
        {library.running(counting_uploads),
         without.timing(usual("least recently used", is_cycle ? 2.5 : 0.95).slow(2), cycles)});
    if (is_cycle && uploads.size() > 1) {
        uint64_t most = *std::max_element(uploads.begin() + 1, uploads.end());
        report.figure(name + "-uploads", static_cast<double>(most) / static_cast<double>(cycles),
                      "count", 6);
    }
}

// The budget is a setting of the process, so each turn starts the library anew.
void all_fits_row(Report &report)
{
    constexpr size_t cycles = 8;
    Workload workload;
    std::optional<Budget> budget;
    std::unique_ptr<Cycles<WithLibrary>> current;
    auto under = [&](const Contender &contender, size_t size) {
        return contender
            .preparing([&, size](Seed seed) {
                current.reset();
                budget.emplace(size);
                current = std::make_unique<Cycles<WithLibrary>>(
                    Cycles<WithLibrary>{workload, WithLibrary(workload)});
                current->load(seed);
            })
            .counting(cycles)
            .running([&](Seed seed) { current->run(seed, cycles); })
            .checking([&](Seed seed) { current->check(seed, cycles); });
    };
    report.brief_row("spill-all-fits", {under(ours(), Workload::room_for(field_count)),
                                        under({Kind::reference, "no budget", 0.98}, 0)});
}

} // namespace

void rows::spill(Report &report)
{
    all_fits_row(report);

    size_t total = field_count * Workload::mean_size();
    Memory pages = huge_pages(total);
    in_parallel(total, usable_cores(), [&](size_t begin, size_t end) {
        for (size_t at = begin; at < end; at += 4 * KiB)
            pages.get()[at] = 0;
    });
    Memory host = plain->pin(pages, total), device = plain->device_memory(total);
    Budget budget(Workload::room_for(fitting));
    spill_row(report, "spill", {}, host, device);
    spill_row(report, "spill-half-read-only", {false, true}, host, device);
    spill_row(report, "spill-unequal", {true, false}, host, device);
    spill_row(report, "spill-back-and-forth", {false, false, Order::back_and_forth}, host, device);
    spill_row(report, "spill-random", {false, false, Order::random}, host, device);
    spill_row(report, "spill-rare", {false, false, Order::rare}, host, device);
}
