/* Random index lists, in host memory or in a buffer. */
#include "world.h"

#include <stdio.h>
#include <string.h>

/* Reusing and replacing the buffers shows a list that is overwritten before it is read. */
static cm_buffer *list_buffer(const uint8_t *bytes, size_t size, int device)
{
    cm_buffer **list = &world.lists[device][world.lists_made++ % 2];
    if (cm_buffer_size(*list) < size || one_in(4)) {
        const uint32_t flags = CM_BUFFER_ON_DEVICE | (one_in(4) ? CM_BUFFER_LAZY_DEVICE : 0);
        cm_buffer_decref(*list);
        must(cm_buffer_create(size, &(cm_buffer_options){"list", flags, device, {0}}, list));
    }
    cell *cells = temporary(size * sizeof *cells);
    for (size_t i = 0; i < size; i++)
        cells[i] = bytes[i];
    const use writer = {pick_side(), .stream = pick_stream(device)};
    const cm_region range = cm_range(0, size);
    cm_access access;
    if (writer.side == CM_HOST)
        must(cm_buffer_acquire_host(*list, range, CM_OVERWRITE, &access));
    else
        must(cm_buffer_acquire_device(*list, range, CM_OVERWRITE, writer.stream, &access));
    probe_side(writer, access.data, size, NULL, cells);
    must(cm_release(&access));
    return *list;
}

/* `count` different numbers below `limit`. */
static int64_t *pick_distinct(size_t count, size_t limit)
{
    int64_t *numbers = temporary(limit * sizeof *numbers);
    for (size_t i = 0; i < limit; i++)
        numbers[i] = (int64_t)i;
    for (size_t i = 0; i < count; i++) {
        const size_t other = i + below(limit - i);
        const int64_t number = numbers[other];
        numbers[other] = numbers[i];
        numbers[i] = number;
    }
    return numbers;
}

static void spoil_some(int64_t *records, size_t count, size_t limit)
{
    const int64_t outside[] = {-1, (int64_t)limit, INT32_MAX - 1, INT32_MIN};
    for (size_t i = 1 + below(3); i > 0; i--) {
        const size_t victim = below(count);
        records[victim] = outside[below(COUNT_OF(outside))];
    }
}

static void *encode(const int64_t *records, const cm_region *region)
{
    uint8_t *list = temporary(region->rows * region->index_size);
    for (size_t i = 0; i < region->rows; i++) {
        const int64_t wide = records[i] + region->index_base;
        const int32_t narrow = (int32_t)wide;
        memcpy(list + i * region->index_size,
               region->index_size == sizeof wide ? (const void *)&wide : (const void *)&narrow,
               region->index_size);
    }
    return list;
}

static void spell_out(shape *made, const int64_t *records, size_t limit)
{
    const cm_region *region = &made->region;
    made->at = temporary(made->count * sizeof *made->at);
    for (size_t i = 0; i < made->count; i++) {
        const size_t record = (size_t)records[i / region->width];
        made->at[i] = region->offset + record * region->row_pitch + i % region->width;
        if (record >= limit)
            made->at[i] = SKIPPED;
        else if (made->at[i] >= made->end)
            made->end = made->at[i] + 1;
    }
}

shape pick_indexed(size_t size, size_t count, size_t unit, bool written, int device)
{
    const size_t width = unit * pick_divisor(count / unit, 12);
    const size_t rows = count / width;
    const size_t pitch = width + unit * below(smaller((size - count) / rows / unit + 1, 3));
    const size_t offset = unit * below(smaller((size - rows * pitch) / unit + 1, 9));
    const size_t limit = (size - offset - width) / pitch + 1;
    const size_t index_size = one_in(2) ? 4 : 8;
    const bool in_buffer =
        device != NO_DEVICE && rows * index_size <= world.plan.max_size && one_in(2);

    shape made = {cm_indexed(NULL, index_size, rows, width),
                  count,
                  .begin = offset,
                  .end = in_buffer ? size : 0,
                  .sparse = true,
                  .repeated = SKIPPED};
    made.region.offset = offset;
    made.region.row_pitch = pitch;
    made.region.index_base = (uint16_t)below(2);

    int64_t *records = pick_distinct(rows, limit);
    if (rows > 1 && !(written && world.plan.checking) && one_in(6)) {
        records[1 + below(rows - 1)] = records[0];
        made.repeated = written ? offset + (size_t)records[0] * pitch : SKIPPED;
    }
    if (in_buffer && !world.plan.checking && one_in(3))
        spoil_some(records, rows, limit);
    spell_out(&made, records, limit);

    const void *list = encode(records, &made.region);
    if (in_buffer)
        made.region.index_buffer = list_buffer(list, rows * index_size, device);
    else
        made.region.indices = list;
    snprintf(made.text, sizeof made.text, "%s(offset %zu, %zu of %zu bytes, pitch %zu)",
             in_buffer ? "indexed_by" : "indexed", offset, rows, width, pitch);
    return made;
}
