// Steps of a periodic heat equation. The surface of the cube is ghost cells; the layer below it
// travels through the host to the opposite side, where a message to a neighbour would.
#include "cube.hpp"

namespace
{

constexpr size_t steps = 4;
constexpr size_t faces = Cube::face_count;

struct Heat {
    Cube cube;
    Stream compute = make_stream();
    Stream halo = plain->stream(Priority::high);

    cm_region sent(size_t face) const { return cube.face(face, 1); }
    cm_region ghost(size_t face) const { return cube.face(face ^ 1); }

    // The six disjoint boxes of cells that need ghosts.
    cm_region shell(size_t face) const
    {
        size_t axis = face / 2;
        Cube::Triple start, count;
        for (size_t other = 0; other < 3; other++) {
            start[other] = other > axis ? 2 : 1;
            count[other] = cube.edge - 2 * start[other];
        }
        start[axis] = face % 2 ? cube.edge - 2 : 1;
        count[axis] = 1;
        return cube.box(start, count);
    }

    void diffuse(char *next, const char *field, const cm_region &box, cm_stream stream) const
    {
        plain->launch(Diffuse{bytes_in(box) / sizeof(double),
                              reinterpret_cast<double *>(next + box.offset),
                              reinterpret_cast<const double *>(field + box.offset),
                              static_cast<uint32_t>(cube.edge),
                              static_cast<uint32_t>(box.width / sizeof(double)),
                              static_cast<uint32_t>(box.rows)},
                      stream);
    }

    Kernel wrap_around(char *field, size_t face) const
    {
        return Face(field, sent(face)).copy_to(Face(field, ghost(face)).rows);
    }

    // Compares with the same steps on one stream, without the host.
    void check(const char *result, Seed seed) const
    {
        Memory field = plain->device_memory(cube.bytes), next = plain->device_memory(cube.bytes);
        generate(CM_DEVICE, field, cube.bytes, seed);
        for (size_t step = 0; step < steps; step++) {
            for (size_t face = 0; face < faces; face++)
                plain->launch(wrap_around(field, face), compute);
            diffuse(next, field, cube.core(1), compute);
            field.swap(next);
        }
        plain->synchronize(compute);
        expect_equal_on_device(result, field, cube.core(1));
    }

    template <class Advance>
    Contender stepping(const Contender &contender, Advance advance) const
    {
        return contender.counting(steps).running([this, advance](Seed) {
            for (size_t step = 0; step < steps; step++)
                advance();
            plain->synchronize(halo);
            plain->synchronize(compute);
        });
    }
};

struct WithLibrary {
    const Heat &heat;
    Buffer field = make_buffer(heat.cube.bytes), next = make_buffer(heat.cube.bytes);
    std::array<Buffer, faces> messages = {};

    explicit WithLibrary(const Heat &heat) : heat(heat)
    {
        generate(CM_DEVICE, next, 0);
        for (Buffer &message : messages)
            message = make_buffer(heat.cube.face_bytes);
    }

    void diffuse(const cm_region &read, const cm_region &written, cm_stream stream) const
    {
        cm_request requests[] = {{field, CM_READ, read}, {next, CM_OVERWRITE, written}};
        cm_access open[2];
        ok(cm_acquire_all(requests, 2, stream, open));
        heat.diffuse(static_cast<char *>(open[1].data) - written.offset,
                     static_cast<char *>(open[0].data) - read.offset, written, stream);
        ok(cm_release_all(open, 2));
    }

    void step() const
    {
        for (size_t face = 0; face < faces; face++)
            ok(cm_buffer_transfer(messages[face], CM_HOST, cm_all(), field, CM_DEVICE,
                                  heat.sent(face), heat.halo));
        diffuse(heat.cube.core(1), heat.cube.core(2), heat.compute);
        for (const Buffer &message : messages)
            touch(message, CM_HOST, CM_READ_WRITE, nullptr);
        for (size_t face = 0; face < faces; face++)
            ok(cm_buffer_transfer(field, CM_DEVICE, heat.ghost(face), messages[face], CM_HOST,
                                  cm_all(), heat.halo));
        for (size_t face = 0; face < faces; face++)
            diffuse(cm_all(), heat.shell(face), heat.halo);
        ok(cm_buffer_swap(field, next));
    }
};

struct WithoutLibrary {
    const Heat &heat;
    char *field = scratch(CM_DEVICE), *next = second_device_scratch(), *host = scratch(CM_HOST);
    size_t halo_bytes = faces * heat.cube.face_bytes;
    Memory staging = plain->device_memory(halo_bytes);
    Event interior_done = plain->event(), shell_done = plain->event();

    // Kernels pack into mapped host memory, or if `staged` into device memory for one copy.
    void overlapped_step(bool staged)
    {
        char *packed = staged ? staging.get() : host;
        size_t face_bytes = heat.cube.face_bytes;
        for (size_t face = 0; face < faces; face++)
            plain->launch(Face(field, heat.sent(face)).pack(packed + face * face_bytes), heat.halo);
        if (staged)
            plain->copy(host, packed, halo_bytes, CM_DEVICE_TO_HOST, heat.halo);

        // The faces come from the last step's shell alone, but the new shell needs its interior.
        plain->wait(heat.compute, shell_done);
        heat.diffuse(next, field, heat.cube.core(2), heat.compute);
        plain->synchronize(heat.halo);
        if (staged)
            plain->copy(packed, host, halo_bytes, CM_HOST_TO_DEVICE, heat.halo);
        for (size_t face = 0; face < faces; face++)
            plain->launch(Face(field, heat.ghost(face)).unpack(packed + face * face_bytes),
                          heat.halo);
        plain->wait(heat.halo, interior_done);
        plain->record(interior_done, heat.compute);
        for (size_t face = 0; face < faces; face++)
            heat.diffuse(next, field, heat.shell(face), heat.halo);
        plain->record(shell_done, heat.halo);
        std::swap(field, next);
    }
};

} // namespace

void rows::heat(Report &report)
{
    Heat heat;
    WithLibrary with(heat);
    WithoutLibrary without{heat};
    Contender library =
        heat.stepping(ours(), [&] { with.step(); })
            .loading([&](Seed seed) { generate(CM_DEVICE, with.field, seed); })
            .checking([&](Seed seed) {
                inspect(CM_DEVICE, with.field, [&](char *data) { heat.check(data, seed); });
            });
    auto baseline = [&](const Contender &contender, auto step) {
        return heat.stepping(contender, step)
            .loading([&](Seed seed) { generate(CM_DEVICE, without.field, heat.cube.bytes, seed); })
            .checking([&](Seed seed) { heat.check(without.field, seed); });
    };
    report.row("heat", {library,
                        baseline(by_hand("two streams, mapped faces", 0.95),
                                 [&] { without.overlapped_step(false); }),
                        baseline(by_hand("two streams, copied faces", 0.95),
                                 [&] { without.overlapped_step(true); })});
}
