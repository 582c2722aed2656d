/* Random ranges and boxes with a given number of bytes. */
#include "world.h"

#include <stdio.h>

/* The array that boxes are cut from, in bytes and rows. */
enum {
    ARRAY_WIDTH = 32,
    ARRAY_ROWS = 8,
    ARRAY_SLICE = ARRAY_WIDTH * ARRAY_ROWS
};

size_t pick_divisor(size_t number, size_t limit)
{
    size_t divisor = 1 + below(smaller(number, limit));
    while (number % divisor)
        divisor--;
    return divisor;
}

size_t pick_count(size_t limit)
{
    if (world.plan.bulk && one_in(2))
        return limit - below(limit / 2 / 256 + 1) * 256;
    const size_t box = (1 + below(ARRAY_WIDTH)) * (1 + below(ARRAY_ROWS)) * (1 + below(4));
    const size_t choices[] = {limit,
                              box,
                              box,
                              below(40),
                              below(limit + 1),
                              limit / 1024 * 256,
                              below(limit / 64 + 1) * 16};
    return smaller(choices[below(COUNT_OF(choices))], limit);
}

static shape box_shape(cm_region box)
{
    shape made = {box, box.width * box.rows * box.slices, .begin = box.offset, .end = box.offset};
    made.at = temporary(made.count * sizeof *made.at);
    for (size_t row = 0; row < box.rows * box.slices; row++) {
        const size_t start =
            box.offset + row / box.rows * box.slice_pitch + row % box.rows * box.row_pitch;
        for (size_t i = 0; i < box.width; i++)
            made.at[row * box.width + i] = start + i;
        made.sparse = made.sparse || start != box.offset + row * box.width;
        made.end = start + box.width; /* No pitch is negative, so the last row ends last. */
    }
    made.of_array = !made.sparse;
    snprintf(made.text, sizeof made.text, "box(%zu, %zu, %zu, %zu, %zu, %zu)", box.offset,
             box.width, box.rows, box.row_pitch, box.slices, box.slice_pitch);
    return made;
}

shape range_shape(size_t offset, size_t count)
{
    shape made = box_shape(cm_range(offset, count));
    snprintf(made.text, sizeof made.text, "range(%zu, %zu)", offset, count);
    return made;
}

/* Offsets and pitches are multiples of this, since aligned regions take other paths. */
static size_t pick_unit(size_t count)
{
    size_t unit = (size_t)1 << below(5);
    while (count % unit)
        unit /= 2;
    return unit;
}

shape pick_range(size_t size, size_t count)
{
    const size_t unit = pick_unit(count);
    shape made = range_shape(below((size - count) / unit + 1) * unit, count);
    if (count == size && one_in(2))
        made.region = cm_all();
    return made;
}

/* Any pitches. The rows of a source may overlap, and its slices interleave. */
static shape pick_odd_box(size_t size, size_t count, bool written)
{
    const size_t unit = pick_unit(count);
    const size_t width = pick_divisor(count / unit, one_in(2) ? 8 : count / 2 + 1);
    const size_t all_rows = count / unit / width;
    const size_t slices = one_in(2) ? 1 : pick_divisor(all_rows, 6);
    const size_t rows = all_rows / slices;
    size_t room = (size - count) / unit;
    const size_t row_gap = below(room / all_rows + 1);
    room -= row_gap * all_rows;
    const size_t slice_gap = below(room / slices + 1);
    room -= slice_gap * slices;
    size_t row_pitch = width + row_gap;
    size_t slice_pitch = row_pitch * rows + slice_gap;
    if (!written && one_in(4)) {
        row_pitch = below(row_pitch + 1);
        slice_pitch = below(slice_pitch + 1);
    }
    return box_shape(cm_box(below(room + 1) * unit, width * unit, rows, row_pitch * unit, slices,
                            slice_pitch * unit));
}

static shape pick_array_box(size_t size, size_t count, bool written)
{
    const size_t extent[3] = {ARRAY_WIDTH, ARRAY_ROWS, size / ARRAY_SLICE};
    size_t counts[3] = {pick_divisor(count, ARRAY_WIDTH)};
    counts[1] = pick_divisor(count / counts[0], ARRAY_ROWS);
    counts[2] = count / counts[0] / counts[1];
    if (counts[2] > extent[2])
        return pick_odd_box(size, count, written);
    size_t start[3];
    for (size_t i = 0; i < 3; i++)
        start[i] = below(smaller(extent[i] - counts[i] + 1, ARRAY_WIDTH));
    start[2] = one_in(2) ? 0 : start[2];
    shape made = box_shape(cm_subarray(1, extent, start, counts));
    made.of_array = true;
    return made;
}

shape pick_shape(size_t size, size_t count, bool written, int device)
{
    switch (count ? below(6) : 0) {
    case 1:
    case 2:
        return pick_array_box(size, count, written);
    case 3:
        return pick_odd_box(size, count, written);
    case 4:
        return pick_indexed(size, count, pick_unit(count), written, device);
    default:
        return pick_range(size, count);
    }
}

shape pick_shape_in(handle *buffer, size_t count, bool written)
{
    shape made = pick_shape(size_of(buffer), count, written, storage_of(buffer)->device);
    made.of_array = made.of_array && (!made.sparse || buffer->offset % ARRAY_SLICE == 0);
    return made;
}

/* False if its region no longer fits. */
bool shape_refit(const shape *kept, size_t size, shape *out)
{
    const bool in_buffer = kept->region.index_buffer;
    if (kept->region.kind == CM_REGION_ALL) {
        *out = range_shape(0, size);
        out->region = cm_all();
        return true;
    }
    if (!kept->records) {
        *out = box_shape(kept->region);
        return out->end <= size;
    }
    *out = list_shape(kept->region, kept->records, size, in_buffer);
    for (size_t i = 0; !in_buffer && i < out->count; i++)
        if (out->at[i] == SKIPPED)
            return false;
    return out->begin <= size;
}

/* A shape of whole, aligned elements. It is never cm_all(). */
shape pick_elements(handle *buffer, size_t count, size_t element_size, bool written, int device)
{
    shape made = pick_shape(size_of(buffer) / element_size, count, written, device);
    cm_region *region = &made.region;
    if (region->kind == CM_REGION_ALL)
        *region = cm_range(0, count);
    region->offset *= element_size;
    region->width *= element_size;
    region->row_pitch *= element_size;
    region->slice_pitch *= element_size;
    shape scaled;
    require(shape_refit(&made, size_of(buffer), &scaled), "%s does not fit", made.text);
    return scaled;
}

shape shape_keep(const shape *where)
{
    shape kept = {.region = where->region};
    kept.region.indices = NULL;
    if (!where->records)
        return kept;
    const size_t size = where->region.rows * sizeof *kept.records;
    kept.records = malloc(size);
    require(kept.records, "out of memory");
    memcpy(kept.records, where->records, size);
    return kept;
}
