// Permutes the columns of a particle set by a list that is on the device.
#include "columns.hpp"

namespace
{

struct Case {
    const char *name;
    size_t records, window;
    double target;
    bool is_large;
};

void sort_row(Report &report, const Case &sort)
{
    size_t records = sort.records, size = records * sizeof(Word);
    Stream stream = make_stream();
    IndexList order{records};
    order.fill({static_cast<uint32_t>(records), static_cast<uint32_t>(sort.window)});

    auto timing = [&](const Contender &contender, auto &set, auto queue) {
        return contender
            .loading([&](Seed seed) {
                set.visit(CM_OVERWRITE,
                          [&](size_t c, char *data) { generate(CM_DEVICE, data, size, seed + c); });
            })
            .running(completed(stream, queue))
            .checking([&](Seed seed) {
                set.visit(CM_READ, [&](size_t c, char *data) {
                    expect(CM_DEVICE, data, cm_range(0, size), order.picks(0, records), seed + c);
                });
            });
    };
    BufferColumns with(records);
    PlainColumns without(records);
    auto baseline = [&](const Contender &contender, PlainColumns::Permutation permute) {
        return timing(contender, without, [&, permute] { (without.*permute)(order.data, stream); });
    };

    ok(cm_trim());
    double before = held_bytes(CM_DEVICE);
    report.brief_row(
        sort.name,
        {timing(ours(), with, [&] { with.permute(order.buffer, records, stream); }),
         baseline(by_hand("one kernel, eight spares", sort.target), &PlainColumns::permute_at_once),
         baseline(by_hand("a rotating spare", sort.target), &PlainColumns::permute_through_spare),
         baseline(usual("gather and copy back"), &PlainColumns::permute_and_copy_back)});

    auto column = static_cast<double>(cm_count(with.buffers[0], CM_COUNT_DEVICE_BYTES));
    report.figure(sort.name + std::string("-extra-memory"), held_bytes(CM_DEVICE) - before, "B",
                  sort.is_large ? column : 0);
}

} // namespace

void rows::sort(Report &report)
{
    size_t few = sized(100'000, 1000), many = sized(20'000'000, 5000);
    sort_row(report, {"sort-small", few, few, 0.8, false});
    sort_row(report, {"sort-nearby", many, nearby, 0.85, true});
    sort_row(report, {"sort-random", many, many, 0.95, true});
}
