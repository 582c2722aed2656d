// A particle set's step between ranks: a hundredth leaves for 26 neighbours, as many arrive, and
// all are sorted by cell. Column 0 holds the cell. Each cell has one particle, so the result does
// not depend on which survivor fills which hole. Both sides find the order with the same calls.
#include "columns.hpp"

namespace
{

using namespace particles;

template <class T>
T *as(const Memory &memory)
{
    return reinterpret_cast<T *>(memory.get());
}

// One buffer for each neighbour, and their addresses for baselines and checks.
struct Mail {
    std::vector<Buffer> buffers;
    Messages messages = {};

    explicit Mail(size_t records)
    {
        for (size_t n = 0; n < neighbour_count; n++) {
            messages.first[n + 1] = static_cast<uint32_t>(records * (n + 1) / neighbour_count);
            buffers.push_back(make_buffer(count(n) * sizeof(Record)));
            messages.data[n] =
                reinterpret_cast<Word *>(touch(buffers[n], CM_DEVICE, CM_OVERWRITE, nullptr));
        }
    }

    size_t first(size_t n) const { return messages.first[n]; }
    size_t count(size_t n) const { return first(n + 1) - first(n); }
    char *address(size_t n) const { return reinterpret_cast<char *>(messages.data[n]); }

    cm_region slot(size_t n, size_t column) const
    {
        return cm_range(column * count(n) * sizeof(Word), count(n) * sizeof(Word));
    }
};

// The program's own part: it moves the particles, and sorts their places by cell.
struct Sorter {
    size_t records;
    Memory next_cell = list(), keys = list(), sorted_keys = list(), places = list();
    PairSort sort{records, bits(), as<uint32_t>(keys), as<uint32_t>(sorted_keys),
                  as<int32_t>(places)};
    size_t workspace_size = plain->sort_workspace_size(sort);
    Memory workspace = plain->device_memory(workspace_size);

    explicit Sorter(size_t records) : records(records)
    {
        Shuffle shuffle{static_cast<uint32_t>(records), nearby};
        plain->launch(ListShuffle{records, as<int32_t>(next_cell), shuffle}, nullptr);
        plain->synchronize(nullptr);
    }

    Memory list() const { return plain->device_memory(records * sizeof(int32_t)); }

    int bits() const
    {
        int needed = 1;
        while ((records - 1) >> needed)
            needed++;
        return needed;
    }

    void find_order(Word *cells, int32_t *order, cm_stream stream) const
    {
        plain->launch(
            Drift{records, cells, as<int32_t>(next_cell), as<uint32_t>(keys), as<int32_t>(places)},
            stream);
        plain->sort(sort, order, workspace, workspace_size, stream);
    }
};

struct Migration {
    size_t records, moved = records / 100, kept = records - moved, size = records * sizeof(Word);
    Stream stream = make_stream();
    IndexList leavers{moved}, order{records};
    Mail outgoing{moved}, incoming{moved};
    Sorter sorter{records};
    Memory cells = plain->device_memory(size), spare = plain->device_memory(size);

    explicit Migration(size_t records) : records(records)
    {
        leavers.fill({static_cast<uint32_t>(records), static_cast<uint32_t>(records)});
        run(Number{records, as<Word>(cells)});
    }

    static void run(const Kernel &kernel)
    {
        plain->launch(kernel, nullptr);
        plain->synchronize(nullptr);
    }

    cm_region leavers_for(size_t n) const
    {
        return leavers.picks(outgoing.first(n), outgoing.count(n));
    }

    void start_column(size_t c, char *data, Seed seed) const
    {
        if (c == 0)
            run(Number{records, reinterpret_cast<Word *>(data)});
        else
            generate(CM_DEVICE, data, size, seed + c);
    }

    // The arrivals take the cells of the leavers, and have the noise of `~seed`.
    void load_column(size_t c, char *data, Seed seed) const
    {
        start_column(c, data, ~seed);
        for (size_t n = 0; n < neighbour_count; n++)
            run(copy_kernel({incoming.address(n) + incoming.slot(n, c).offset, sizeof(Word)},
                            {data, sizeof(Word), leavers.data + incoming.first(n)}, sizeof(Word),
                            incoming.count(n)));
        start_column(c, data, seed);
    }

    void check_column(size_t c, char *data, Seed seed) const
    {
        if (c == 0) {
            for (size_t n = 0; n < neighbour_count; n++)
                expect_equal_on_device(outgoing.address(n), incoming.address(n),
                                       outgoing.slot(n, c));
            return expect_equal_on_device(data, cells, cm_range(0, size));
        }
        for (size_t n = 0; n < neighbour_count; n++)
            expect(CM_DEVICE, outgoing.address(n), outgoing.slot(n, c), leavers_for(n), seed + c);

        // Undoes the drift, and then the exchange.
        run(copy_kernel({spare, sizeof(Word)}, {data, sizeof(Word), as<int32_t>(sorter.next_cell)},
                        sizeof(Word), records));
        cm_region exchanged = leavers.picks(0, moved);
        expect(CM_DEVICE, spare, exchanged, exchanged, ~seed + c);
        generate(CM_DEVICE, spare, exchanged, seed + c);
        expect(CM_DEVICE, spare, size, seed + c);
    }

    template <class Set, class Queue>
    Contender timing(const Contender &contender, const Set &set, Queue queue) const
    {
        return contender
            .loading([this, &set](Seed seed) {
                set.visit(CM_OVERWRITE, [&](size_t c, char *data) { load_column(c, data, seed); });
            })
            .running(completed(stream, queue))
            .checking([this, &set](Seed seed) {
                set.visit(CM_READ, [&](size_t c, char *data) { check_column(c, data, seed); });
            });
    }
};

// The counts of a real step change each time, so it uses no plans.
struct WithLibrary {
    const Migration &migration;
    BufferColumns set{migration.records};
    std::vector<Buffer> lists;
    std::vector<cm_copy> packs, appends;

    explicit WithLibrary(const Migration &migration) : migration(migration)
    {
        const Mail &out = migration.outgoing, &in = migration.incoming;
        for (size_t n = 0; n < neighbour_count; n++) {
            cm_buffer *view;
            cm_region part =
                cm_range(out.first(n) * sizeof(int32_t), out.count(n) * sizeof(int32_t));
            ok(cm_buffer_view(migration.leavers.buffer, part, &view));
            lists.emplace_back(view, cm_buffer_decref);
            cm_region picked = cm_indexed_by(view, sizeof(int32_t), out.count(n), sizeof(Word));
            cm_region tail =
                cm_range((migration.kept + in.first(n)) * sizeof(Word), in.count(n) * sizeof(Word));
            for (size_t c = 0; c < column_count; c++) {
                packs.push_back(make_copy(out.buffers[n], out.slot(n, c), set.buffers[c], picked));
                appends.push_back(make_copy(set.buffers[c], tail, in.buffers[n], in.slot(n, c)));
            }
        }
    }

    void step() const
    {
        cm_stream stream = migration.stream;
        cm_region leavers =
            cm_indexed_by(migration.leavers.buffer, sizeof(int32_t), migration.moved, sizeof(Word));
        ok(cm_copy_all(packs.data(), packs.size(), stream));
        ok(cm_columns_remove(set.columns.data(), column_count, leavers, stream));
        ok(cm_columns_resize(set.columns.data(), column_count, migration.records, stream));
        ok(cm_copy_all(appends.data(), appends.size(), stream));

        cm_request requests[] = {{set.buffers[0], CM_READ_WRITE, {}},
                                 {migration.order.buffer, CM_OVERWRITE, {}}};
        cm_access open[2];
        ok(cm_acquire_all(requests, 2, stream, open));
        migration.sorter.find_order(static_cast<Word *>(open[0].data),
                                    static_cast<int32_t *>(open[1].data), stream);
        ok(cm_release_all(open, 2));
        set.permute(migration.order.buffer, migration.records, stream);
    }
};

struct ByHand {
    const Migration &migration;
    PlainColumns set{migration.records};
    size_t moved = migration.moved, gap_bytes = (2 * moved + 2) * sizeof(uint32_t);
    Memory memory = plain->device_memory(gap_bytes);
    Gaps gaps{static_cast<uint32_t>(migration.kept), as<uint32_t>(memory),
              as<uint32_t>(memory) + moved, as<uint32_t>(memory) + 2 * moved};

    explicit ByHand(const Migration &migration) : migration(migration)
    {
        plain->set(memory, 0, gap_bytes, migration.stream);
    }

    void step(PlainColumns::Permutation permute)
    {
        cm_stream stream = migration.stream;
        plain->launch(PackLeavers{moved, migration.leavers.data, set.columns,
                                  migration.outgoing.messages, gaps},
                      stream);
        plain->launch(FillHoles{moved, set.columns, gaps}, stream);
        plain->launch(AppendArrivals{moved, set.columns, migration.incoming.messages, gaps},
                      stream);
        migration.sorter.find_order(set.columns.data[0], migration.order.data, stream);
        (set.*permute)(migration.order.data, stream);
    }
};

// The memory is that of all buffers: columns, spares, messages and lists.
void migrate_row(Report &report, const std::string &name, size_t records, double most_memory)
{
    ok(cm_trim());
    double before = held_bytes(CM_DEVICE);
    Migration migration(records);
    WithLibrary with(migration);
    ByHand without(migration);
    auto baseline = [&](const char *method, PlainColumns::Permutation permute) {
        return migration.timing(by_hand(method, 0.9), without.set,
                                [&, permute] { without.step(permute); });
    };
    report.brief_row(name,
                     {migration.timing(ours(), with.set, [&] { with.step(); }),
                      baseline("own kernels, eight spares", &PlainColumns::permute_at_once),
                      baseline("own kernels, one spare", &PlainColumns::permute_through_spare)});
    report.figure(name + "-memory", held_bytes(CM_DEVICE) - before, "B",
                  most_memory * static_cast<double>(records * sizeof(Record)));
}

} // namespace

void rows::migrate(Report &report)
{
    migrate_row(report, "migrate-small", sized(10'000, 3000), 0);
    migrate_row(report, "migrate-large", sized(4'000'000, 20'000), 1.4);
}
