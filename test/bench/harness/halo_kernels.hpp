// Kernels that move the boxes around a cubic field to and from messages.
#pragma once

#include "anywhere.hpp"

#include <cmath>

namespace halo
{

constexpr uint32_t depth = 2;

// A box of a field, and its message, which holds that box of each field in turn. All in `Unit`s.
template <class Unit>
struct Part {
    Unit *message;
    uint32_t first; // How much the parts before this one hold of one field.
    uint32_t start, width, rows, size;
};

enum class Move : uint8_t {
    pack,
    unpack,
    add
};

// A thread finds its place once, and serves all fields.
template <Move move, class Unit, uint32_t field_count, uint32_t part_count>
struct MoveParts {
    size_t count;
    uint32_t row_pitch, slice_pitch;
    Unit *fields[field_count];
    Part<Unit> parts[part_count];

    ANYWHERE void operator()(uint32_t i) const
    {
        uint32_t which = 0;
        for (uint32_t next = 1; next < part_count; next++)
            which += i >= parts[next].first;
        Part<Unit> part = parts[which];
        uint32_t nth = i - part.first, line = nth / part.width;
        uint32_t cell = part.start + nth % part.width + line % part.rows * row_pitch +
                        line / part.rows * slice_pitch;
        Unit values[field_count];
        for (uint32_t f = 0; f < field_count; f++)
            values[f] = move == Move::pack ? fields[f][cell] : part.message[f * part.size + nth];
        for (uint32_t f = 0; f < field_count; f++) {
            if constexpr (move == Move::pack)
                part.message[f * part.size + nth] = values[f];
            else if constexpr (move == Move::unpack)
                fields[f][cell] = values[f];
            else
                add_atomically(&fields[f][cell], values[f]);
        }
    }
};

constexpr uint32_t copied_fields = 8, summed_fields = 3;

template <Move move>
using MoveAll = MoveParts<move, WordPair, copied_fields, neighbour_count>;
template <Move move>
using MoveOne = MoveParts<move, WordPair, 1, 1>;
using PackGhosts = MoveParts<Move::pack, WordPair, summed_fields, neighbour_count>;
using AddGhosts = MoveParts<Move::add, double, summed_fields, neighbour_count>;

// Where a neighbour lies along an axis: -1, 0 or 1. Neighbours n and 25 - n are opposite.
ANYWHERE inline int32_t bearing(uint32_t neighbour, uint32_t axis)
{
    uint32_t place = neighbour + (neighbour >= neighbour_count / 2);
    return static_cast<int32_t>((axis == 0 ? place : axis == 1 ? place / 3 : place / 9) % 3) - 1;
}

// Below 1, with enough digits that the order of a sum shows.
ANYWHERE inline double fraction(Seed seed, size_t cell)
{
    return static_cast<double>(noise(seed, cell) % (Word{1} << 53)) * 0x1p-53;
}

struct StartFractions {
    size_t count;
    double *field;
    Seed seed;

    ANYWHERE void operator()(uint32_t i) const { field[i] = fraction(seed, i); }
};

// Adds up what a cell of a periodic field should have gained, neighbour by neighbour.
struct CheckSums {
    size_t count;
    const double *field;
    Seed seed;
    int32_t edge; // Without the ghosts.
    uint32_t repeats;
    double tolerance;
    uint32_t *wrong;

    // The ghost towards `neighbour` that stands for `cell`; negative if there is none.
    ANYWHERE int32_t ghost_of(int32_t cell, uint32_t neighbour) const
    {
        constexpr auto margin = static_cast<int32_t>(depth);
        int32_t extent = edge + 2 * margin, ghost = 0, pitch = 1;
        for (uint32_t axis = 0; axis < 3; axis++, pitch *= extent) {
            int32_t own = cell / pitch % extent, shifted = own + bearing(neighbour, axis) * edge;
            if (own < margin || own >= margin + edge || shifted < 0 || shifted >= extent)
                return -1;
            ghost += shifted * pitch;
        }
        return ghost;
    }

    ANYWHERE void operator()(uint32_t i) const
    {
        double sum = fraction(seed, i);
        for (uint32_t round = 0; round < repeats; round++)
            for (uint32_t neighbour = 0; neighbour < neighbour_count; neighbour++)
                if (int32_t ghost = ghost_of(static_cast<int32_t>(i), neighbour); ghost >= 0)
                    sum += fraction(seed, ghost);
        if (!(fabs(field[i] - sum) <= tolerance))
            *wrong = i + 1;
    }
};

} // namespace halo
