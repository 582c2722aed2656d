// Usage: exchange [--csv FILE]
// Times a halo that one rank sends to itself, as if to 26 others on this node and on another, and
// then a migration. Ranks that share a GPU take turns, so several would measure nothing. The output
// is that of bench.
#include "rows/fields.hpp"

#include <cmbuffer/mpi.h>

#include <cstdio>
#include <cstring>

namespace
{

using namespace halo;

void load(const Fields &fields, Seed seed)
{
    for (size_t f = 0; f < copied_fields; f++)
        generate(CM_DEVICE, fields.buffers[f], seed + f);
}

void check(const Fields &fields, Seed seed)
{
    for (size_t f = 0; f < copied_fields; f++)
        inspect(CM_DEVICE, fields.buffers[f], [&](char *data) {
            for (uint32_t n = 0; n < neighbour_count; n++)
                expect(CM_DEVICE, data, fields.towards(n, Layer::ghost),
                       fields.towards(neighbour_count - 1 - n, Layer::owned), seed + f);
        });
}

Handle<cm_halo> make_halo(const Fields &fields)
{
    const int counts[] = {1, 1, 1}, periods[] = {1, 1, 1};
    cm_halo_grid grid = {};
    for (size_t axis = 0; axis < 3; axis++) {
        grid.cells[axis] = fields.edge;
        grid.ghosts[axis] = depth;
        grid.boundary[axis][0] = grid.boundary[axis][1] = CM_BOUNDARY_PERIODIC;
    }
    std::vector<cm_halo_field> described(copied_fields);
    for (size_t f = 0; f < copied_fields; f++) {
        described[f].buffer = fields.buffers[f];
        described[f].type = CM_TYPE_DOUBLE;
    }
    MPI_Comm cartesian;
    cm_halo *made;
    MPI_Cart_create(MPI_COMM_SELF, 3, counts, periods, 0, &cartesian);
    ok(cm_halo_create_mpi(cartesian, &grid, described.data(), copied_fields, &made));
    MPI_Comm_free(&cartesian);
    return {made, cm_halo_destroy};
}

// The kernels write and read pinned messages. The receives are posted while the first one runs.
struct Usual {
    const Fields &fields;
    Stream stream;
    Memory out = plain->pinned_memory(fields.halo_bytes());
    Memory in = plain->pinned_memory(fields.halo_bytes());
    Addresses sent = fields.messages_in(out), received = fields.messages_in(in);
    Kernel pack = aimed(MoveAll<Move::pack>{}, fields, Layer::owned, sent);
    Kernel unpack = aimed(MoveAll<Move::unpack>{}, fields, Layer::ghost, received);

    void run() const
    {
        constexpr int count = neighbour_count;
        std::array<MPI_Request, size_t{2} * count> requests;
        plain->launch(pack, stream);
        for (int n = 0; n < count; n++)
            MPI_Irecv(received[n], static_cast<int>(fields.message_bytes(n)), MPI_BYTE, 0,
                      count - 1 - n, MPI_COMM_SELF, &requests[n]);
        plain->synchronize(stream);
        for (int n = 0; n < count; n++)
            MPI_Isend(sent[n], static_cast<int>(fields.message_bytes(n)), MPI_BYTE, 0, n,
                      MPI_COMM_SELF, &requests[count + n]);
        MPI_Waitall(2 * count, requests.data(), MPI_STATUSES_IGNORE);
        plain->launch(unpack, stream);
        plain->synchronize(stream);
    }
};

void row(Report &report, const char *place, const char *way, size_t edge, double target)
{
    Restart restart("mpi_way", way);
    Fields fields(sized(edge, edge / 16), copied_fields);
    Stream stream = make_stream();
    Handle<cm_halo> made = make_halo(fields);
    Usual by_kernels{fields, stream};
    auto timing = [&](const Contender &contender, auto work) {
        return contender.loading([&](Seed seed) { load(fields, seed); })
            .repeating(edge == 64 ? 4 : 1, work)
            .checking([&](Seed seed) { check(fields, seed); });
    };
    auto fill = [&] {
        ok(cm_halo_fill(made, stream));
        ok(cm_stream_synchronize(stream));
    };
    report.brief_row(std::string("exchange-") + place + "-" + std::to_string(edge),
                     {timing(ours(), fill), timing(usual("a kernel, messages, a kernel", target),
                                                   [&] { by_kernels.run(); })});
}

bool run(const char *csv_path)
{
    ok(cm_configure("mpi_self", "on"));
    ok(cm_init());
    bool is_simulated = std::strcmp(cm_backend_name(), "sim") == 0;
    plain = is_simulated ? host_stand_in() : start_cuda();
    if (!plain)
        throw std::runtime_error("the library found a GPU, but this program cannot use it");
    large_size = is_simulated ? MiB : GiB;
    Report report(is_simulated ? Length::smoke : Length::full, csv_path);
    std::printf("%s; %s\n", plain->describe().c_str(), cpu_model().c_str());
    row(report, "on-node", "window", 64, 3);
    row(report, "on-node", "window", 256, 6);
    row(report, "off-node", "pinned", 64, 1.15);
    row(report, "off-node", "pinned", 256, 1.15);
    rows::migrate(report);
    free_scratch();
    return !report.failed();
}

} // namespace

int main(int argc, char **argv)
{
    if (argc != 1 && (argc != 3 || std::strcmp(argv[1], "--csv") != 0)) {
        std::fputs("usage: exchange [--csv FILE]\n", stderr);
        return 2;
    }
    int provided, status = 1;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    try {
        status = run(argc == 3 ? argv[2] : "") ? 0 : 1;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "exchange: %s\n", error.what());
    }
    MPI_Finalize();
    return status;
}
