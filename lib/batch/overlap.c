#include "batch/overlap.h"

#include "base/error.h"
#include "base/heap.h"
#include "geometry/operand.h"

#include <stdlib.h>
#include <string.h>

/* The copies into one buffer. */
typedef struct group {
    const cm_entry **entries;
    size_t count;
} group;

static const cm_shape *target_of(const cm_entry *entry)
{
    return &entry->legs[CM_TARGET].shape;
}

static bool may_meet(const cm_entry *a, const cm_entry *b)
{
    return a->combine != CM_COMBINE_REPLACE && a->combine == b->combine && a->type == b->type;
}

/* A message is usually filled from end to end, and a sum has only copies of one kind. */
static bool is_plainly_sound(group copies)
{
    bool ascends = true, are_alike = true;
    for (size_t i = 1; i < copies.count; i++) {
        const cm_entry *before = copies.entries[i - 1], *entry = copies.entries[i];
        ascends &= target_of(before)->bounds.end <= target_of(entry)->bounds.start;
        are_alike &= may_meet(before, entry);
    }
    return ascends || are_alike;
}

/* Fields of one shape get the same copies. */
static bool is_like(group a, group b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++) {
        const cm_shape *x = target_of(a.entries[i]), *y = target_of(b.entries[i]);
        if (memcmp(&x->grid, &y->grid, sizeof x->grid) != 0 || x->list.indices != y->list.indices ||
            x->list.size != y->list.size || x->list.base != y->list.base ||
            a.entries[i]->combine != b.entries[i]->combine ||
            a.entries[i]->type != b.entries[i]->type)
            return false;
    }
    return a.count == b.count;
}

/* Errs towards true, and does not try for many copies. */
static bool any_boxes_meet(group copies)
{
    if (copies.count * copies.count / 2 > cm_boxes_budget(copies.count))
        return true;
    for (size_t i = 1; i < copies.count; i++)
        for (size_t j = 0; j < i; j++) {
            const cm_shape *a = target_of(copies.entries[i]), *b = target_of(copies.entries[j]);
            if (cm_span_overlaps(a->bounds, b->bounds) &&
                !may_meet(copies.entries[i], copies.entries[j]) &&
                (a->list.size || b->list.size || cm_grid_overlaps(&a->grid, &b->grid)))
                return true;
        }
    return false;
}

/* A bit for each unit of 2^shift bytes from `start` on. */
typedef struct bitmap {
    uint64_t *words;
    size_t start;
    int shift;
} bitmap;

/* Sets the target's bits; or gives the offset of one that is set, and else CM_SKIPPED. */
static size_t visit_bits(const bitmap *map, const cm_shape *target, bool sets)
{
    for (size_t position = 0, width; position < target->size; position += width) {
        size_t offset = cm_shape_locate(target, position, &width);
        if (offset == CM_SKIPPED)
            continue;
        size_t bit = (offset - map->start) >> map->shift, end = bit + (width >> map->shift);
        for (size_t count; bit < end; bit += count) {
            count = cm_min(64 - bit % 64, end - bit);
            uint64_t *word = &map->words[bit / 64], mask = UINT64_MAX >> (64 - count) << bit % 64;
            if (sets)
                *word |= mask;
            else if (*word & mask)
                return map->start +
                       ((bit - bit % 64 + (size_t)__builtin_ctzll(*word & mask)) << map->shift);
        }
    }
    return CM_SKIPPED;
}

static bool writes_byte(const cm_shape *target, size_t byte)
{
    for (size_t position = 0, width; position < target->size; position += width) {
        size_t offset = cm_shape_locate(target, position, &width);
        if (offset <= byte && byte - offset < width)
            return true;
    }
    return false;
}

static cm_status refuse(const cm_batch *batch, group copies, const cm_entry *entry, size_t byte,
                        cm_culprit *culprit)
{
    const cm_entry **other = copies.entries;
    while (!writes_byte(target_of(*other), byte))
        other++;
    const cm_entry *earlier = *other < entry ? *other : entry;
    return cm_batch_blame(batch, earlier == entry ? *other : entry,
                          cm_fail(CM_ERROR_INVALID,
                                  "the target's byte at offset %zu is written twice, also by "
                                  "copies[%u]",
                                  byte, earlier->number),
                          culprit);
}

static int compare_kinds(const void *left, const void *right)
{
    const cm_entry *a = *(const cm_entry *const *)left, *b = *(const cm_entry *const *)right;
    if (a->combine != b->combine)
        return a->combine - b->combine;
    return a->type != b->type ? a->type - b->type : (a > b) - (a < b);
}

/* Copies that may meet each other are all tested before any of them sets its bits. */
static cm_status compare_bytes(const cm_batch *batch, group copies, cm_culprit *culprit)
{
    cm_span hull = target_of(copies.entries[0])->bounds;
    size_t bits = 0;
    for (size_t i = 0; i < copies.count; i++) {
        const cm_shape *target = target_of(copies.entries[i]);
        const cm_grid *grid = &target->grid;
        hull = cm_span_hull(hull, target->bounds);
        bits |= grid->offset | grid->width | grid->row_pitch | grid->slice_pitch;
    }
    bitmap map = {.start = hull.start, .shift = __builtin_ctzll(bits)};
    if (!(map.words = cm_allocate_zeroed(((cm_span_size(hull) >> map.shift) / 64 + 1) * 8)))
        return CM_ERROR_HOST_MEMORY;

    qsort(copies.entries, copies.count, sizeof(cm_entry *), compare_kinds);
    cm_status status = CM_OK;
    for (size_t i = 0, set = 0; i < copies.count && status == CM_OK; i++) {
        for (; set < i && !may_meet(copies.entries[set], copies.entries[i]); set++)
            visit_bits(&map, target_of(copies.entries[set]), true);
        size_t byte = visit_bits(&map, target_of(copies.entries[i]), false);
        if (byte != CM_SKIPPED)
            status = refuse(batch, copies, copies.entries[i], byte, culprit);
    }
    free(map.words);
    return status;
}

static uint32_t root_of(const cm_batch *batch, const cm_entry *entry)
{
    return cm_batch_root(batch, entry->legs[CM_TARGET].stake);
}

static void sort_by_buffer(const cm_batch *batch, group *groups, const cm_entry **room)
{
    CM_EACH_ENTRY (entry, batch)
        groups[root_of(batch, entry)].count++;
    for (group *next = groups; next < groups + batch->member_count; next++) {
        next->entries = room;
        room += next->count;
        next->count = 0;
    }
    CM_EACH_ENTRY (entry, batch) {
        group *own = &groups[root_of(batch, entry)];
        if (!cm_leg_has_index_buffer(&entry->legs[CM_TARGET]))
            own->entries[own->count++] = entry;
    }
}

cm_status cm_batch_refuse_overlap(const cm_batch *batch, cm_culprit *culprit)
{
    if (batch->entry_count < 2)
        return CM_OK;
    group *groups = cm_allocate_zeroed(batch->member_count * sizeof *groups +
                                       batch->entry_count * sizeof(cm_entry *));
    if (!groups)
        return CM_ERROR_HOST_MEMORY;
    sort_by_buffer(batch, groups, (void *)(groups + batch->member_count));

    cm_status status = CM_OK;
    group sound = {0};
    for (group *next = groups; next < groups + batch->member_count && status == CM_OK; next++) {
        if (is_like(*next, sound) || is_plainly_sound(*next))
            continue;
        status = any_boxes_meet(*next) ? compare_bytes(batch, *next, culprit) : CM_OK;
        sound = *next;
    }
    free(groups);
    return status;
}
