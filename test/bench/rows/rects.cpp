// Rects and boxes.
#include "cube.hpp"

#include <algorithm>

namespace
{

char *exposed(cm_buffer *buffer, cm_side side)
{
    void *data;
    ok(cm_buffer_pointer(buffer, side, &data));
    return static_cast<char *>(data);
}

cm_region dense_like(const cm_region &box)
{
    return cm_box(0, box.width, box.rows, box.width, box.slices, box.width * box.rows);
}

// The target is set against CUDA's own copies; kernels over mapped memory are shown beside them.
Contest beside_plain_faces(const Contender &library, const Cube &cube, bool in_place, double target)
{
    Stream stream = make_stream();
    char *field = scratch(CM_DEVICE), *host = scratch(CM_HOST);
    auto for_each_face = [=](auto use) {
        for (size_t i = 0; i < Cube::face_count; i++) {
            cm_region face = cube.face(i);
            use(in_place ? host : host + i * cube.face_bytes, in_place ? face : dense_like(face),
                face);
        }
    };
    auto copy = [=](char *data, const cm_region &landing, const cm_region &face) {
        plain->copy_3d(data, landing, field, face, CM_DEVICE_TO_HOST, stream);
    };
    auto launch = [=](char *data, const cm_region &landing, const cm_region &face) {
        plain->launch(Face(field, face).copy_to(Face(data, landing).rows), stream);
    };
    auto baseline = [=](const Contender &contender, auto move) {
        return contender.preparing([=](Seed seed) { generate(CM_DEVICE, field, cube.bytes, seed); })
            .running(completed(stream, [=] { for_each_face(move); }))
            .checking([=](Seed seed) {
                for_each_face([=](char *data, const cm_region &landing, const cm_region &face) {
                    expect(CM_HOST, data, landing, face, seed);
                });
            });
    };
    return {library, baseline(by_hand("six cudaMemcpy3DAsync", target), copy),
            baseline(by_hand("six kernels"), launch)};
}

// One end of a rect copy.
struct End {
    cm_side side;
    bool dense;
};

struct Route {
    std::string name;
    End from, to;
};

// The buffers are exposed, so that every transfer copies whatever their state.
Contest rect_contest(const Route &route, const Buffer &field, size_t width, size_t rows,
                     size_t pitch)
{
    Stream stream = make_stream();
    Buffer dense = make_buffer(width * rows);
    End from = route.from, to = route.to;
    Buffer source = from.dense ? dense : field, target = to.dense ? dense : field;
    cm_region origin = cm_rect(0, width, rows, from.dense ? width : pitch);
    cm_region landing = cm_rect(0, width, rows, to.dense ? width : pitch);
    auto between = [=](const Contender &contender, char *target_data, char *source_data) {
        return contender.loading([=](Seed seed) { generate(from.side, source_data, origin, seed); })
            .checking([=](Seed seed) { expect(to.side, target_data, landing, origin, seed); });
    };

    Rows source_rows{scratch(from.side), origin.row_pitch};
    Rows target_rows{from.side == to.side ? second_device_scratch() : scratch(to.side),
                     landing.row_pitch};
    Contender baseline = between(by_hand("cudaMemcpy2DAsync"), target_rows.data, source_rows.data);
    auto copy = [=] {
        plain->copy_2d(target_rows, source_rows, width, rows, direction(from.side, to.side),
                       stream);
    };
    auto launch = [=] {
        plain->launch(copy_kernel(target_rows, source_rows, width, rows), stream);
    };
    return {
        between(ours(), exposed(target, to.side), exposed(source, from.side)).running([=](Seed) {
            ok(cm_buffer_transfer(target, to.side, landing, source, from.side, origin, stream));
            ok(cm_stream_synchronize(stream));
        }),
        baseline.running(completed(stream, copy)).slow(rows > 1'000'000),
        baseline.named("kernel").running(completed(stream, launch)),
    };
}

} // namespace

void rows::faces(Report &report)
{
    Cube cube;
    Stream stream = make_stream();
    Buffer field = make_buffer(cube.bytes);
    std::array<Buffer, Cube::face_count> packed;
    for (Buffer &face : packed)
        face = make_buffer(cube.face_bytes);
    Contender library =
        ours()
            .preparing([&](Seed seed) { generate(CM_DEVICE, field, seed); })
            .running([&](Seed) {
                for (size_t i = 0; i < packed.size(); i++)
                    ok(cm_buffer_transfer(packed[i], CM_HOST, cm_all(), field, CM_DEVICE,
                                          cube.face(i), stream));
                for (const Buffer &face : packed)
                    ok(cm_buffer_wait(face, cm_all()));
            })
            .checking([&](Seed seed) {
                for (size_t i = 0; i < packed.size(); i++)
                    inspect(CM_HOST, packed[i], [&](char *data) {
                        expect(CM_HOST, data, cm_range(0, cube.face_bytes), cube.face(i), seed);
                    });
            });
    report.row("faces", beside_plain_faces(library, cube, false, 2.5));
}

void rows::faces_in_place(Report &report)
{
    Cube cube;
    Stream stream = make_stream();
    Buffer field = make_buffer(cube.bytes);
    char *shadow = exposed(field, CM_HOST);
    Contender library = ours()
                            .preparing([&](Seed seed) { generate(CM_DEVICE, field, seed); })
                            .running([&](Seed) {
                                for (size_t i = 0; i < Cube::face_count; i++)
                                    ok(cm_buffer_transfer(field, CM_HOST, cube.face(i), field,
                                                          CM_DEVICE, cube.face(i), stream));
                                ok(cm_buffer_wait(field, cm_all()));
                            })
                            .checking([&](Seed seed) {
                                for (size_t i = 0; i < Cube::face_count; i++)
                                    expect(CM_HOST, shadow, cube.face(i), cube.face(i), seed);
                            });
    report.row("faces-in-place", beside_plain_faces(library, cube, true, 1));
}

void rows::sweep_rects(Report &report)
{
    const Route routes[] = {
        {"down dense", {CM_DEVICE, false}, {CM_HOST, true}},
        {"down in place", {CM_DEVICE, false}, {CM_HOST, false}},
        {"up dense", {CM_HOST, true}, {CM_DEVICE, false}},
        {"up in place", {CM_HOST, false}, {CM_DEVICE, false}},
        {"on device", {CM_DEVICE, false}, {CM_DEVICE, true}},
    };
    Buffer field = Mirrored(large_size).buffer;
    for (cm_side side : {CM_HOST, CM_DEVICE})
        exposed(field, side);
    Sweep sweep("sweep-rects");
    for (const Route &route : routes)
        for (size_t width : {8, 32, 128, 512, 4096, 65536})
            for (size_t total : {4 * KiB, 128 * KiB, 2 * MiB, 32 * MiB}) {
                size_t rows = total / width;
                if (rows < 2 || 2 * total > large_size)
                    continue;
                size_t pitch = std::max(2 * width, std::min(4 * KiB, large_size / rows));
                std::string name = route.name + " " + size_text(total) + " by " + size_text(width);
                sweep.note(
                    report.sweep_point(name, rect_contest(route, field, width, rows, pitch)));
            }
    sweep.finish(report);
}
