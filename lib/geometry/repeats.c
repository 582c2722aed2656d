#include "geometry/repeats.h"

#include "base/error.h"
#include "base/heap.h"
#include "geometry/records.h"

#include <stdlib.h>
#include <string.h>

cm_span cm_list_addresses(const cm_shape *shape)
{
    uintptr_t start = (uintptr_t)shape->list.indices;
    return (cm_span){start, start + shape->grid.rows * shape->list.size};
}

cm_status cm_list_copy(cm_shape *shape, void **copy)
{
    size_t size = shape->grid.rows * shape->list.size;
    if (!(*copy = cm_reallocate(NULL, size)))
        return CM_ERROR_HOST_MEMORY;
    shape->list.indices = memcpy(*copy, shape->list.indices, size);
    return CM_OK;
}

static bool ascends(const cm_index_list *list, size_t rows)
{
    for (size_t row = 1; row < rows; row++)
        if (cm_indices_record(list, row) <= cm_indices_record(list, row - 1))
            return false;
    return true;
}

/* The records seen so far: a bit for each, or a hash set where that is smaller. */
typedef struct seen {
    cm_record_set set;
    size_t first;
    bool is_bitmap;
} seen;

static bool is_new(const seen *records, size_t record)
{
    if (!records->is_bitmap)
        return cm_record_set_add(&records->set, record);
    record -= records->first;
    cm_word *word = &records->set.slots[record / 64], bit = (cm_word)1 << record % 64;
    bool was_clear = !(*word & bit);
    *word |= bit;
    return was_clear;
}

static cm_status skip_in_copy(const cm_shape *target, const seen *records, void **copy)
{
    const cm_index_list *list = &target->list;
    size_t size = target->grid.rows * list->size;
    for (size_t row = target->grid.rows; row-- > 0;) {
        if (is_new(records, cm_indices_record(list, row)))
            continue;
        if (!*copy) {
            if (!(*copy = cm_reallocate(NULL, size)))
                return CM_ERROR_HOST_MEMORY;
            memcpy(*copy, list->indices, size);
        }
        memset((char *)*copy + row * list->size, 0xFF, list->size);
    }
    return CM_OK;
}

cm_status cm_skip_repeats(cm_shape *target, const cm_shape *source, void **copy)
{
    const cm_grid *grid = &target->grid;
    *copy = NULL;
    if (!target->list.size || cm_shape_may_skip(target) || ascends(&target->list, grid->rows))
        return CM_OK;

    seen records = {.set.bits = cm_record_set_bits(grid->rows),
                    .first = (target->bounds.start - grid->offset) / grid->row_pitch};
    size_t bitmap = cm_span_size(target->bounds) / grid->row_pitch / 64 + 1;
    size_t hashed = (size_t)1 << records.set.bits;
    records.is_bitmap = bitmap <= hashed;
    if (!(records.set.slots = cm_allocate_zeroed(cm_min(bitmap, hashed) * sizeof(cm_word))))
        return CM_ERROR_HOST_MEMORY;
    cm_status status = skip_in_copy(target, &records, copy);
    free(records.set.slots);
    if (!*copy)
        return status;

    /* Which mention is the last would depend on what the source's list skips. */
    if (source && cm_shape_may_skip(source))
        return cm_fail(CM_ERROR_INVALID,
                       "the target's list repeats an index, and the source has an index buffer");
    target->list.indices = *copy;
    return CM_OK;
}
