// A cube of doubles that fills at most `large_size`.
#pragma once

#include "rows.hpp"

#include <array>

struct Cube {
    using Triple = std::array<size_t, 3>;
    static constexpr size_t face_count = 6;

    size_t edge = sized(512, 16);
    size_t row_bytes = edge * sizeof(double);
    size_t face_bytes = edge * row_bytes;
    size_t bytes = edge * face_bytes;

    cm_region box(Triple start, Triple count) const
    {
        return cm_box(start[0] * sizeof(double) + start[1] * row_bytes + start[2] * face_bytes,
                      count[0] * sizeof(double), count[1], row_bytes, count[2], face_bytes);
    }

    // All cells that are at least `depth` from the surface.
    cm_region core(size_t depth) const
    {
        size_t count = edge - 2 * depth;
        return box({depth, depth, depth}, {count, count, count});
    }

    // The plane at `depth` below a face. Faces 0 and 1 are opposite, and so on.
    cm_region face(size_t which, size_t depth = 0) const
    {
        Triple start = {}, count = {edge, edge, edge};
        start[which / 2] = which % 2 ? edge - 1 - depth : depth;
        count[which / 2] = 1;
        return box(start, count);
    }
};

// A face of any axis as evenly spaced rows.
struct Face {
    Rows rows;
    size_t width, count;

    Face(char *field, const cm_region &box)
        : rows{field + box.offset, box.rows == 1 ? box.slice_pitch : box.row_pitch},
          width(box.width), count(box.rows * box.slices)
    {
    }

    Kernel copy_to(Rows target) const { return copy_kernel(target, rows, width, count); }
    Kernel pack(char *dense) const { return copy_to({dense, width}); }
    Kernel unpack(char *dense) const { return copy_kernel(rows, {dense, width}, width, count); }
};
