/* Random index lists, in host memory or in a buffer. */
#include "world.h"

#include <stdio.h>
#include <string.h>

static void write_list(cm_buffer *list, const cell *cells, size_t size)
{
    const use writer = {pick_side(), .stream = pick_stream(cm_buffer_device(list))};
    const cm_region range = cm_range(0, size);
    cm_access access;
    if (writer.side == CM_HOST)
        must(cm_buffer_acquire_host(list, range, CM_OVERWRITE, &access));
    else
        must(cm_buffer_acquire_device(list, range, CM_OVERWRITE, writer.stream, &access));
    probe_side(writer, access.data, size, NULL, cells);
    must(cm_release(&access));
}

/* Reusing and replacing the buffers shows a list that is overwritten before it is read. */
static cm_buffer *list_buffer(const cell *cells, size_t size, int device)
{
    cm_buffer **list = &world.lists[device][world.lists_made++ % 2];
    if (cm_buffer_size(*list) < size || one_in(4)) {
        const uint32_t flags = CM_BUFFER_ON_DEVICE | (one_in(4) ? CM_BUFFER_LAZY_DEVICE : 0);
        cm_buffer_decref(*list);
        must(cm_buffer_create(size, &(cm_buffer_options){"list", flags, device, {0}}, list));
    }
    write_list(*list, cells, size);
    return *list;
}

/* `count` different numbers below `limit`. */
int64_t *pick_distinct(size_t count, size_t limit)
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

void spoil_some(int64_t *records, size_t count, size_t limit)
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

cell *list_cells(const shape *listed)
{
    const size_t size = listed->region.rows * listed->region.index_size;
    const uint8_t *bytes = encode(listed->records, &listed->region);
    cell *cells = temporary(size * sizeof *cells);
    for (size_t i = 0; i < size; i++)
        cells[i] = bytes[i];
    return cells;
}

void list_supply(shape *listed, bool in_buffer, int device)
{
    cm_region *region = &listed->region;
    if (in_buffer)
        region->index_buffer =
            list_buffer(list_cells(listed), region->rows * region->index_size, device);
    else
        region->indices = encode(listed->records, region);
}

void list_take(const shape *listed)
{
    cm_buffer *taken = listed->region.index_buffer;
    for (size_t i = 0; taken && i < COUNT_OF(world.lists[0]); i++)
        if (world.lists[cm_buffer_device(taken)][i] == taken)
            world.lists[cm_buffer_device(taken)][i] = NULL;
}

/* Gives an index buffer other contents, which are as valid. */
void list_rotate(shape *listed)
{
    const cm_region *region = &listed->region;
    if (!region->index_buffer)
        return;
    const int64_t first = listed->records[0];
    memmove(listed->records, listed->records + 1, (region->rows - 1) * sizeof first);
    listed->records[region->rows - 1] = first;
    write_list(region->index_buffer, list_cells(listed), region->rows * region->index_size);
}

static size_t records_in(size_t size, const cm_region *region)
{
    const size_t first_end = region->offset + region->width;
    return size < first_end ? 0 : (size - first_end) / region->row_pitch + 1;
}

/* What these records are in a buffer of `size` bytes. */
shape list_shape(cm_region region, int64_t *records, size_t size, bool in_buffer)
{
    const size_t limit = records_in(size, &region);
    shape made = {region, region.rows * region.width, .begin = region.offset,
                  .end = in_buffer ? size : 0, .sparse = true};
    made.records = records;
    made.at = temporary(made.count * sizeof *made.at);
    for (size_t i = 0; i < made.count; i++) {
        const size_t record = (size_t)records[i / region.width];
        made.at[i] = region.offset + record * region.row_pitch + i % region.width;
        if (record >= limit)
            made.at[i] = SKIPPED;
        else if (made.at[i] >= made.end)
            made.end = made.at[i] + 1;
    }
    snprintf(made.text, sizeof made.text, "%s(offset %zu, %zu of %zu bytes, pitch %zu)",
             in_buffer ? "indexed_by" : "indexed", region.offset, region.rows, region.width,
             region.row_pitch);
    return made;
}

/* Which mention of a repeated target is the last depends on what the source's index buffer skips,
 * and the host cannot see that. */
bool hides_the_last(const shape *to, const shape *from)
{
    if (!to->records || to->region.index_buffer || !from->region.index_buffer)
        return false;
    bool *seen = temporary(to->end);
    for (size_t i = 0; i < to->count; i += to->region.width) {
        if (seen[to->at[i]])
            return true;
        seen[to->at[i]] = true;
    }
    return false;
}

shape pick_indexed(size_t size, size_t count, size_t unit, bool written, int device)
{
    const size_t width = unit * pick_divisor(count / unit, 12);
    const size_t rows = count / width;
    cm_region region = cm_indexed(NULL, one_in(2) ? 4 : 8, rows, width);
    region.row_pitch = width + unit * below(smaller((size - count) / rows / unit + 1, 3));
    region.offset = unit * below(smaller((size - rows * region.row_pitch) / unit + 1, 9));
    region.index_base = (uint16_t)below(2);
    const size_t limit = records_in(size, &region);
    const bool in_buffer =
        device != NO_DEVICE && rows * region.index_size <= world.plan.max_size && one_in(2);

    int64_t *records = pick_distinct(rows, limit);
    const bool may_repeat = rows > 1 && !(written && in_buffer && world.plan.checking);
    for (size_t i = may_repeat && one_in(4) ? 1 + below(1 + below(rows)) : 0; i > 0; i--) {
        const size_t copied = below(rows);
        records[below(rows)] = records[copied];
    }
    if (in_buffer && !world.plan.checking && one_in(3))
        spoil_some(records, rows, limit);
    shape made = list_shape(region, records, size, in_buffer);
    list_supply(&made, in_buffer, device);
    return made;
}
