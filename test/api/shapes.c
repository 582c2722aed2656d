#include "shapes.h"

#include <suite.h>

static cm_region whole_records(void)
{
    static int32_t indices[40];
    for (size_t i = 0; i < COUNT_OF(indices); i++)
        indices[i] = (int32_t)(i * 97 % 499);
    return cm_indexed(indices, sizeof *indices, COUNT_OF(indices), 24);
}

static cm_region members_counted_from_one(void)
{
    static int64_t indices[80];
    for (size_t i = 0; i < COUNT_OF(indices); i++)
        indices[i] = (int64_t)(i * 53 % 283 + 1);
    cm_region region = cm_indexed(indices, sizeof *indices, COUNT_OF(indices), 12);
    region.offset = 5;
    region.row_pitch = 41;
    region.index_base = 1;
    return region;
}

cm_region host_shape(size_t which)
{
    const cm_region shapes[SHAPES] = {
        cm_range(0, SHAPE_BYTES),      cm_range(501, SHAPE_BYTES),
        cm_rect(100, 96, 10, 96),      cm_rect(64, 48, 20, 128),
        cm_rect(3, 15, 64, 37),        cm_rect(8, 8, 120, 64),
        cm_rect(5, 1, 960, 7),         cm_box(16, 16, 6, 64, 10, 1024),
        cm_box(7, 5, 12, 11, 16, 200), whole_records(),
        members_counted_from_one(),    whole_records(),
        members_counted_from_one(),
    };
    return shapes[which];
}

cm_region shape(size_t which)
{
    return which < HOST_SHAPES ? host_shape(which) : with_index_buffer(host_shape(which));
}

cm_region with_index_buffer(cm_region region)
{
    region.index_buffer = new_placed(region.indices, region.rows * region.index_size, ON_HOST);
    region.indices = NULL;
    return region;
}

static size_t rows_in(cm_region region)
{
    return region.kind == CM_REGION_INDEXED ? region.rows : region.rows * region.slices;
}

static size_t row_offset(cm_region region, size_t row)
{
    if (region.kind == CM_REGION_BOX)
        return region.offset + row / region.rows * region.slice_pitch +
               row % region.rows * region.row_pitch;
    int64_t index = region.index_size == 4 ? ((const int32_t *)region.indices)[row]
                                           : ((const int64_t *)region.indices)[row];
    return region.offset + (size_t)(index - region.index_base) * region.row_pitch;
}

size_t bytes_in(cm_region region)
{
    return rows_in(region) * region.width;
}

uint8_t *gather(const uint8_t *array, cm_region region)
{
    uint8_t *dense = new_memory(CM_MEMORY_PAGEABLE, bytes_in(region));
    for (size_t row = 0; row < rows_in(region); row++)
        memcpy(dense + row * region.width, array + row_offset(region, row), region.width);
    return dense;
}

void scatter(uint8_t *array, cm_region region, const uint8_t *dense)
{
    for (size_t row = 0; row < rows_in(region); row++)
        memcpy(array + row_offset(region, row), dense + row * region.width, region.width);
}
