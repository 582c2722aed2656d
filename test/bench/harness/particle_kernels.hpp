// Kernels over the columns of a particle set.
#pragma once

#include "anywhere.hpp"

namespace particles
{

constexpr uint32_t column_count = 8;

// A random permutation of the places below `count`, which keeps each within its window.
struct Shuffle {
    uint32_t count, window;

    // Each round permutes a power of two, so repeating them comes back into the window.
    ANYWHERE uint32_t operator()(uint32_t place) const
    {
        uint32_t first = place - place % window, bits = 1, mixed = place - first;
        uint32_t size = count - first < window ? count - first : window;
        while ((size - 1) >> bits)
            bits++;
        do {
            for (uint32_t round = 0; round < 4; round++) {
                mixed = (mixed * 0x9e3779b1U + first / window + round) & ((1U << bits) - 1);
                mixed ^= mixed >> (bits + 1) / 2;
            }
        } while (mixed >= size);
        return first + mixed;
    }
};

struct ListShuffle {
    size_t count;
    int32_t *list;
    Shuffle shuffle;

    ANYWHERE void operator()(uint32_t i) const { list[i] = static_cast<int32_t>(shuffle(i)); }
};

struct Number {
    size_t count;
    Word *column;

    ANYWHERE void operator()(uint32_t i) const { column[i] = i; }
};

// A thread loads `batch` records of each of `width` columns before it stores any.
template <uint32_t width, uint32_t batch>
struct Permute {
    size_t count, records;
    const int32_t *order;
    Word *targets[width];
    const Word *sources[width];

    static size_t threads_for(size_t records)
    {
        constexpr size_t tile = size_t{warp} * batch;
        return (records + tile - 1) / tile * warp;
    }

    ANYWHERE void operator()(uint32_t i) const
    {
        uint32_t first = i / warp * warp * batch + i % warp;
        Word values[batch][width] = {};
        for (uint32_t b = 0; b < batch; b++) {
            int32_t from = order[first + b * warp < records ? first + b * warp : 0];
            for (uint32_t c = 0; c < width; c++)
                values[b][c] = sources[c][from];
        }
        for (uint32_t b = 0; b < batch; b++)
            if (first + b * warp < records)
                for (uint32_t c = 0; c < width; c++)
                    targets[c][first + b * warp] = values[b][c];
    }

    static constexpr uint32_t warp = 32;
};

using PermuteAll = Permute<column_count, 1>;
using PermuteOne = Permute<1, 4>;

struct Record {
    Word words[column_count];
};

struct Columns {
    Word *data[column_count];

    ANYWHERE Record load(size_t place) const
    {
        Record record;
        for (uint32_t c = 0; c < column_count; c++)
            record.words[c] = data[c][place];
        return record;
    }

    ANYWHERE void store(size_t place, const Record &record) const
    {
        for (uint32_t c = 0; c < column_count; c++)
            data[c][place] = record.words[c];
    }
};

// Neighbour n has the records from first[n] to first[n + 1], column after column.
struct Messages {
    Word *data[neighbour_count];
    uint32_t first[neighbour_count + 1];

    // Columns whose place 0 is the `nth` record of all messages.
    ANYWHERE Columns at(uint32_t nth) const
    {
        uint32_t which = 0;
        for (uint32_t next = 1; next < neighbour_count; next++)
            which += nth >= first[next];
        size_t size = first[which + 1] - first[which];
        Columns columns;
        for (uint32_t c = 0; c < column_count; c++)
            columns.data[c] = data[which] + c * size + (nth - first[which]);
        return columns;
    }
};

// What leavers tell the kernel that closes their gaps. Flags and counts are 0 between steps.
struct Gaps {
    uint32_t kept;    // The records from here on are the tail.
    uint32_t *left;   // A flag for each place of the tail.
    uint32_t *holes;  // The places that were left before the tail.
    uint32_t *counts; // Holes found, and holes filled.
};

struct PackLeavers {
    size_t count;
    const int32_t *leavers;
    Columns columns;
    Messages messages;
    Gaps gaps;

    ANYWHERE void operator()(uint32_t i) const
    {
        auto place = static_cast<uint32_t>(leavers[i]);
        messages.at(i).store(0, columns.load(place));
        if (place >= gaps.kept)
            gaps.left[place - gaps.kept] = 1;
        else
            gaps.holes[take_ticket(&gaps.counts[0])] = place;
    }
};

struct FillHoles {
    size_t count;
    Columns columns;
    Gaps gaps;

    ANYWHERE void operator()(uint32_t i) const
    {
        if (gaps.left[i])
            gaps.left[i] = 0;
        else
            columns.store(gaps.holes[take_ticket(&gaps.counts[1])], columns.load(gaps.kept + i));
    }
};

struct AppendArrivals {
    size_t count;
    Columns columns;
    Messages messages;
    Gaps gaps;

    ANYWHERE void operator()(uint32_t i) const
    {
        columns.store(gaps.kept + i, messages.at(i).load(0));
        if (i == 0)
            gaps.counts[0] = gaps.counts[1] = 0;
    }
};

// Moves each particle to a cell nearby, and writes the input of the sort.
struct Drift {
    size_t count;
    Word *cells;
    const int32_t *next_cell;
    uint32_t *keys;
    int32_t *places;

    ANYWHERE void operator()(uint32_t i) const
    {
        cells[i] = keys[i] = static_cast<uint32_t>(next_cell[cells[i]]);
        places[i] = static_cast<int32_t>(i);
    }
};

} // namespace particles
