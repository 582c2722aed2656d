/* What a batch does to the plain arrays: a serial loop over its copies. */
#include "world.h"

#include <math.h>

typedef union element {
    uint8_t bytes[8];
    int32_t int32;
    uint32_t uint32;
    int64_t int64;
    uint64_t uint64;
    float single;
    double real;
} element;

/* Each byte of a target's storage has a mark: a bit for each copy that writes it. */
enum {
    REPEATED = 1 << MAX_COPIES /* By the index buffer of a copy that replaces. */
};

size_t type_size(cm_type type)
{
    if (type == CM_TYPE_BYTES)
        return 1;
    return type == CM_TYPE_INT32 || type == CM_TYPE_UINT32 || type == CM_TYPE_FLOAT ? 4 : 8;
}

static double real_of(element value, cm_type type)
{
    return type == CM_TYPE_FLOAT ? value.single : value.real;
}

static bool is_less(element a, element b, cm_type type)
{
    if (type == CM_TYPE_INT32)
        return a.int32 < b.int32;
    if (type == CM_TYPE_INT64)
        return a.int64 < b.int64;
    if (type == CM_TYPE_UINT32 || type == CM_TYPE_UINT64)
        return a.uint64 < b.uint64;
    const double x = real_of(a, type), y = real_of(b, type);
    return x < y || (x == y && signbit(x) && !signbit(y));
}

static element sum_of(element a, element b, cm_type type)
{
    if (type == CM_TYPE_FLOAT)
        a.single += b.single;
    else if (type == CM_TYPE_DOUBLE)
        a.real += b.real;
    else
        a.uint64 += b.uint64;
    return a;
}

static element combined(element old, element added, cm_combine combine, cm_type type)
{
    element result = sum_of(old, added, type);
    if (combine != CM_COMBINE_SUM)
        result = is_less(added, old, type) == (combine == CM_COMBINE_MIN) ? added : old;
    const bool is_real = type == CM_TYPE_FLOAT || type == CM_TYPE_DOUBLE;
    if (is_real &&
        (isnan(real_of(old, type)) || isnan(real_of(added, type)) || isnan(real_of(result, type))))
        result.uint64 = type == CM_TYPE_FLOAT ? 0x7FC00000 : 0x7FF8000000000000;
    return result;
}

static void combine_into(cell *cells, const cell *values, const struct copy *copy)
{
    const size_t size = type_size(copy->type);
    element old = {0}, added = {0};
    bool is_defined = true;
    for (size_t i = 0; i < size; i++) {
        is_defined = is_defined && cells[i] != UNDEFINED && values[i] != UNDEFINED;
        old.bytes[i] = (uint8_t)cells[i];
        added.bytes[i] = (uint8_t)values[i];
    }
    const element result = combined(old, added, copy->combine, copy->type);
    for (size_t i = 0; i < size; i++)
        cells[i] = (cell)(is_defined ? result.bytes[i] : UNDEFINED);
}

static bool moves(const struct copy *copy, size_t i)
{
    return copy->to.at[i] != SKIPPED && copy->from.at[i] != SKIPPED;
}

/* `marks[k]` starts at the first byte of the target of copy k. A record that a skipped source index
 * leaves alone still counts as written. */
static void mark_targets(const batch *work, uint8_t *marks[MAX_COPIES])
{
    for (size_t k = 0; k < work->count; k++) {
        const struct copy *copy = &work->copies[k];
        size_t first = 0;
        while (storage_of(work->copies[first].target) != storage_of(copy->target))
            first++;
        marks[k] = first < k ? marks[first] - work->copies[first].target->offset
                             : temporary(storage_of(copy->target)->size);
        marks[k] += copy->target->offset;
        const bool races = copy->combine == CM_COMBINE_REPLACE && copy->to.region.index_buffer;
        for (size_t i = 0; i < copy->to.count; i++) {
            if (copy->to.at[i] == SKIPPED)
                continue;
            uint8_t *mark = &marks[k][copy->to.at[i]];
            *mark |= 1 << k | (races && *mark & 1 << k ? REPEATED : 0);
        }
    }
}

/* The marks that must not share a byte with copy k. */
static unsigned rivals_of(const batch *work, size_t k)
{
    const struct copy *own = &work->copies[k];
    unsigned rivals = REPEATED;
    for (size_t j = 0; j < work->count; j++)
        if (j != k &&
            (own->combine == CM_COMBINE_REPLACE || own->combine != work->copies[j].combine ||
             own->type != work->copies[j].type))
            rivals |= 1U << j;
    return rivals;
}

clashes batch_clashes(const batch *work)
{
    uint8_t *marks[MAX_COPIES];
    mark_targets(work, marks);
    clashes found = {0};
    for (size_t k = 0; k < work->count; k++) {
        const shape *to = &work->copies[k].to;
        unsigned met = 0;
        for (size_t i = 0; i < to->count; i++)
            met |= to->at[i] == SKIPPED ? 0 : marks[k][to->at[i]];
        met &= rivals_of(work, k);
        found.any |= met != 0;
        for (size_t j = 0; j < work->count && !to->region.index_buffer; j++)
            if (met & 1U << j && !work->copies[j].to.region.index_buffer)
                found.in_sight = found.pairs[k][j] = true;
    }
    return found;
}

void batch_apply(const batch *work)
{
    uint8_t *marks[MAX_COPIES];
    cell *values[MAX_COPIES];
    mark_targets(work, marks);
    for (size_t k = 0; k < work->count; k++)
        values[k] = gather(cells_of(work->copies[k].source), &work->copies[k].from);
    for (size_t k = 0; k < work->count; k++) {
        const struct copy *copy = &work->copies[k];
        cell *cells = cells_of(copy->target);
        const unsigned rivals = rivals_of(work, k);
        for (size_t i = 0; i < copy->to.count; i++)
            if (moves(copy, i) && marks[k][copy->to.at[i]] & rivals)
                values[k][i] = UNDEFINED;
        if (copy->combine == CM_COMBINE_REPLACE) {
            scatter(cells, &copy->to, values[k], &copy->from);
            continue;
        }
        for (size_t i = 0; i < copy->to.count; i += type_size(copy->type))
            if (moves(copy, i))
                combine_into(cells + copy->to.at[i], values[k] + i, copy);
    }
}
