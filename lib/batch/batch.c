/* Making a batch of the caller's copies: checking each one, grouping their regions by buffer and
 * usage, and finding the bytes of each group.
 *
 * A program whose counts change from step to step does this for hundreds of copies in each step. So
 * one pass does all that the usual batch needs, and notes which further passes an unusual one does.
 */
#include "batch/batch.h"

#include "geometry/region.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* From this size on, a contiguous copy across the bus is left to the copy engine. */
#define LONG_COPY (4 * CM_MIB)

enum {
    HANDLES_OF_A_COPY = 8, /* four buffers, and their roots */
    LIKELY_MEMBERS = 64,
    MOST_OWN_COPIES = 1 << 24
};

cm_status cm_batch_name_copy(const cm_batch *batch, const cm_entry *entry, cm_status status,
                             cm_culprit *culprit)
{
    if (status == CM_OK)
        return CM_OK;
    if (!batch->is_own)
        cm_note_subject("copies[%" PRIu32 "]", entry->number);
    culprit->target = cm_group_member(batch, entry->ends[CM_TARGET].group)->buffer;
    culprit->source = cm_group_member(batch, entry->ends[CM_SOURCE].group)->buffer;
    return status;
}

/* ---- Members and groups ---- */

static uint32_t *place_of(const cm_batch *batch, const cm_buffer *buffer)
{
    for (size_t i = (uintptr_t)buffer * CM_MIXER >> 40;; i++) {
        uint32_t *place = &batch->places[i & (batch->place_count - 1)];
        if (*place == CM_NO_NUMBER || batch->members.items[*place].buffer == buffer)
            return place;
    }
}

static cm_status find_member(cm_batch *batch, cm_buffer *buffer, uint32_t *out);

__attribute__((noinline)) static cm_status add_member(cm_batch *batch, cm_buffer *buffer,
                                                      uint32_t *out)
{
    uint32_t root = (uint32_t)batch->members.count;
    CM_TRY(cm_require_buffer(buffer));
    CM_TRY(buffer->root != buffer ? find_member(batch, buffer->root, &root) : CM_OK);
    if (!CM_RESERVE(batch->members, 1))
        return CM_ERROR_HOST_MEMORY;
    cm_member *member = &batch->members.items[batch->members.count];
    *member = (cm_member){
        .buffer = buffer, .window = cm_window(buffer), .root = root, .whole_in = CM_NO_NUMBER};
    memset(member->groups, 0xFF, sizeof member->groups);
    *out = *place_of(batch, buffer) = (uint32_t)batch->members.count++;
    return CM_OK;
}

static cm_status find_member(cm_batch *batch, cm_buffer *buffer, uint32_t *out)
{
    *out = *place_of(batch, buffer);
    return *out == CM_NO_NUMBER ? add_member(batch, buffer, out) : CM_OK;
}

/* Each slot costs a run time, and all that a batch writes of a buffer lands on one side. */
static uint32_t slot_for(cm_batch *batch, const cm_member *member, cm_usage usage)
{
    if (usage == CM_USAGE_OVERWRITTEN || usage == CM_USAGE_UPDATED) {
        uint32_t other =
            member->groups[usage == CM_USAGE_UPDATED ? CM_USAGE_OVERWRITTEN : CM_USAGE_UPDATED];
        if (other != CM_NO_NUMBER)
            return batch->groups.items[other].slot;
    }
    uint32_t slot = (uint32_t)batch->slot_count;
    batch->slot_count += cm_usage_is_open_ended(usage) ? CM_SLOTS_WITH_LIST : 1;
    return slot;
}

__attribute__((noinline)) static cm_status add_group(cm_batch *batch, uint32_t member,
                                                     cm_usage usage)
{
    if (!CM_RESERVE(batch->groups, 1))
        return CM_ERROR_HOST_MEMORY;
    size_t number = batch->groups.count++;
    uint32_t slot = slot_for(batch, &batch->members.items[member], usage);
    batch->members.items[member].groups[usage] = (uint32_t)number;
    batch->groups.items[number] =
        (cm_group){.member = member, .slot = slot, .usage = (uint8_t)usage, .alignment = 1};
    cm_member *root = cm_group_root(batch, number);
    *(cm_usage_writes(usage) ? &root->is_written : &root->is_read) = true;
    return CM_OK;
}

static cm_status find_group(cm_batch *batch, uint32_t member, cm_usage usage, uint32_t *out)
{
    member = cm_usage_is_open_ended(usage) ? member : batch->members.items[member].root;
    const uint32_t *group = &batch->members.items[member].groups[usage];
    CM_TRY(*group == CM_NO_NUMBER ? add_group(batch, member, usage) : CM_OK);
    *out = *group;
    return CM_OK;
}

/* A message is usually filled from end to end, and its bytes are then simply one range. */
static void add_region(cm_group *group, cm_span bounds, bool has_gaps, size_t alignment)
{
    cm_grid *range = &group->bytes.grid;
    if (group->region_count++ == 0)
        *range = cm_grid_of(bounds);
    group->has_gaps |=
        has_gaps || bounds.start < range->offset || bounds.start > range->offset + range->width;
    range->width = cm_max(range->width, bounds.end - range->offset);
    group->alignment = (uint8_t)cm_max(group->alignment, alignment);
}

/* ---- Entries ---- */

static cm_status add_index_buffer(cm_batch *batch, cm_end *end, cm_buffer *indices)
{
    uint32_t member;
    size_t size = end->shape.list.size;
    if (find_member(batch, indices, &member) != CM_OK)
        return cm_first_failure(cm_require_index_buffer(indices), CM_ERROR_HOST_MEMORY);
    cm_span window = batch->members.items[member].window;
    end->list_start = window.start;
    if (cm_end_list(end).end > window.end)
        return cm_refuse_indices(indices, window, &end->shape);

    CM_TRY(find_group(batch, member, CM_USAGE_INDICES, &end->list_group));
    cm_group *group = &batch->groups.items[end->list_group];
    end->list_slot = group->slot;
    group->needed = cm_max(group->needed, cm_end_list(end).end);
    add_region(group, cm_end_list(end), false, size);
    batch->has_index_buffers = true;
    batch->has_odd_lists |= (window.start & (size - 1)) != 0;
    return CM_OK;
}

static cm_status add_end(cm_batch *batch, const cm_entry *entry, cm_end *end, uint32_t member,
                         cm_buffer *indices, cm_usage usage)
{
    const cm_shape *shape = &end->shape;
    const cm_grid *grid = &shape->grid;
    size_t element = cm_element_size(entry);
    if (element > 1 &&
        (grid->offset | grid->width | grid->row_pitch | grid->slice_pitch) & (element - 1))
        return cm_fail(CM_ERROR_INVALID,
                       "offset %zu, width %zu and pitches %zu and %zu are not all multiples of the "
                       "type's %zu bytes",
                       grid->offset, grid->width, grid->row_pitch, grid->slice_pitch, element);
    end->list_group = CM_NO_NUMBER;
    end->is_saved = false;
    CM_TRY(indices ? add_index_buffer(batch, end, indices) : CM_OK);
    batch->has_host_lists |= shape->list.indices != NULL;

    CM_TRY(find_group(batch, member, usage, &end->group));
    cm_group *group = &batch->groups.items[end->group];
    end->slot = group->slot;
    group->needed = cm_max(group->needed, indices ? grid->offset : shape->bounds.end);
    group->moved += shape->size;
    add_region(group, shape->bounds, grid->rows > 1 && !shape->list.size, element);
    return CM_OK;
}

static cm_status require_combination(const cm_copy *copy)
{
    if (copy->reserved[0] | copy->reserved[1] | copy->reserved[2])
        return cm_require_reserved(copy);
    if (copy->combine > CM_COMBINE_MAX)
        return cm_fail(CM_ERROR_INVALID, "combine %" PRIu32 " is unknown", copy->combine);
    if (copy->type > CM_TYPE_DOUBLE)
        return cm_fail(CM_ERROR_INVALID, "type %" PRIu32 " is unknown", copy->type);
    if (copy->combine != CM_COMBINE_REPLACE && copy->type == CM_TYPE_BYTES)
        return cm_fail(CM_ERROR_INVALID, "to combine, a copy needs a type");
    return CM_OK;
}

/* Notes what the entry means for the buffer that it writes. */
static void note_target(cm_batch *batch, cm_entry *entry)
{
    const cm_end *target = &entry->ends[CM_TARGET], *source = &entry->ends[CM_SOURCE];
    cm_member *root = cm_group_root(batch, target->group);
    bool scatters = cm_end_has_index_buffer(target);
    if (scatters || cm_end_has_index_buffer(source)) {
        cm_group *written = &batch->groups.items[target->group];
        if (!written->error_slot)
            written->error_slot = (uint32_t)batch->slot_count++;
        entry->error_slot = written->error_slot;
        written->target = batch->groups.items[source->group].target = target->group;
        root->lands_on_device = true;
        root->needs_atomics |= scatters && entry->combine != CM_COMBINE_REPLACE;
    }
    if (scatters)
        return;
    const cm_entry *last = root->last_copy;
    if (last) {
        root->has_unordered_targets |= cm_target_of(last)->bounds.end > target->shape.bounds.start;
        root->has_unlike_copies |= !cm_combine_alike(last, entry);
    }
    root->last_copy = entry;
}

static cm_status resolve_end(cm_member *member, const cm_region *region, size_t number, cm_end *end)
{
    if (region->kind == CM_REGION_ALL && member->whole_in == CM_NO_NUMBER)
        member->whole_in = (uint32_t)number;
    return cm_region_resolve(region, member->window, &end->shape);
}

/* `part` says which of the copy's arguments a failure is about. */
static cm_status add_entry(cm_batch *batch, const cm_copy *copy, cm_copy_extra extra, size_t number,
                           const char **part)
{
    cm_entry *entry = &batch->entries.items[batch->entries.count];
    cm_end *target = &entry->ends[CM_TARGET], *source = &entry->ends[CM_SOURCE];
    uint32_t to, from;
    *part = ": target";
    CM_TRY(find_member(batch, copy->target, &to));
    CM_TRY(resolve_end(&batch->members.items[to], &copy->target_region, number, target));
    *part = ": source";
    CM_TRY(find_member(batch, copy->source, &from));
    CM_TRY(resolve_end(&batch->members.items[from], &copy->source_region, number, source));
    *part = "";
    CM_TRY(require_combination(copy));
    CM_TRY(cm_require_equal_sizes(&target->shape, &source->shape));
    if (target->shape.size == 0)
        return CM_OK;
    CM_TRY(cm_require_writable(&target->shape));

    entry->number = (uint32_t)number;
    entry->combine = (uint8_t)copy->combine;
    entry->type = (uint8_t)copy->type;
    entry->is_overwritten = false;
    batch->has_first_round |= entry->comes_first = extra.comes_first;
    target->negation = (cm_negation){0};
    source->negation = extra.negation;
    entry->error_slot = 0;
    cm_buffer *scatters = copy->target_region.index_buffer,
              *gathers = copy->source_region.index_buffer;
    bool overwrites =
        cm_shape_is_dense(&target->shape) && !gathers && copy->combine == CM_COMBINE_REPLACE;
    *part = ": target";
    CM_TRY(add_end(batch, entry, target, to, scatters,
                   scatters     ? CM_USAGE_SCATTERED
                   : overwrites ? CM_USAGE_OVERWRITTEN
                                : CM_USAGE_UPDATED));
    *part = ": source";
    CM_TRY(
        add_end(batch, entry, source, from, gathers, gathers ? CM_USAGE_GATHERED : CM_USAGE_READ));
    note_target(batch, entry);

    if (source->shape.size >= LONG_COPY && overwrites && !cm_computes(entry) &&
        cm_shape_is_dense(&source->shape)) {
        if (!CM_RESERVE(batch->long_copies, 1))
            return CM_ERROR_HOST_MEMORY;
        batch->long_copies.items[batch->long_copies.count++] = entry;
        target->slot = (uint32_t)batch->slot_count++;
    }
    batch->entries.count++;
    return CM_OK;
}

__attribute__((flatten)) static cm_status add_entries(cm_batch *batch, const cm_copy *copies,
                                                      const cm_copy_extra *extras, size_t count,
                                                      cm_culprit *culprit)
{
    for (size_t i = 0; i < count; i++) {
        const char *part;
        cm_status status =
            add_entry(batch, &copies[i], extras ? extras[i] : (cm_copy_extra){0}, i, &part);
        if (status != CM_OK) {
            if (!batch->is_own)
                cm_note_subject("copies[%zu]%s", i, part);
            *culprit = (cm_culprit){copies[i].target, copies[i].source};
            return status;
        }
    }
    return CM_OK;
}

/* ---- Host lists. Copies in a row often share one, and go on sharing it. ---- */

static bool has_same_target_list(const cm_entry *a, const cm_entry *b)
{
    const cm_shape *x = cm_target_of(a), *y = cm_target_of(b);
    return x->list.indices == y->list.indices && x->list.size == y->list.size &&
           x->grid.rows == y->grid.rows &&
           cm_end_has_index_buffer(&a->ends[CM_SOURCE]) ==
               cm_end_has_index_buffer(&b->ends[CM_SOURCE]);
}

static cm_status skip_repeats(cm_batch *batch, cm_culprit *culprit)
{
    cm_entry last = {0};
    const void *in_place_of_last = NULL;
    CM_EACH (entry, batch->entries) {
        cm_shape *target = &entry->ends[CM_TARGET].shape;
        if (!target->list.indices || entry->combine != CM_COMBINE_REPLACE)
            continue;
        if (has_same_target_list(entry, &last)) {
            target->list.indices = in_place_of_last;
            continue;
        }
        if (!CM_RESERVE(batch->own_lists, 1))
            return CM_ERROR_HOST_MEMORY;
        last = *entry;
        void **copy = &batch->own_lists.items[batch->own_lists.count++];
        cm_status status = cm_skip_repeats(target, &entry->ends[CM_SOURCE].shape, copy);
        CM_TRY(cm_batch_name_copy(batch, entry, status, culprit));
        in_place_of_last = target->list.indices;
    }
    return CM_OK;
}

static cm_status keep_lists_of(cm_batch *batch, int end)
{
    const void *last = NULL;
    void *copy = NULL;
    size_t last_size = 0;
    CM_EACH (entry, batch->entries) {
        cm_shape *shape = &entry->ends[end].shape;
        size_t size = shape->grid.rows * shape->list.size;
        if (!shape->list.indices)
            continue;
        if (shape->list.indices != last || size != last_size) {
            if (!CM_RESERVE(batch->own_lists, 1) || !(copy = cm_reallocate(NULL, size)))
                return CM_ERROR_HOST_MEMORY;
            last = shape->list.indices;
            last_size = size;
            batch->own_lists.items[batch->own_lists.count++] = memcpy(copy, last, size);
        }
        shape->list.indices = copy;
    }
    return CM_OK;
}

cm_status cm_batch_keep_lists(cm_batch *batch)
{
    CM_TRY(keep_lists_of(batch, CM_TARGET));
    return keep_lists_of(batch, CM_SOURCE);
}

/* ---- The bytes of groups with gaps ---- */

/* `next` has, for each such group, where its regions go. It is left pointing past them. */
static void sort_regions(const cm_batch *batch, cm_grid **next)
{
    const cm_group *groups = batch->groups.items;
    CM_EACH (entry, batch->entries)
        for (const cm_end *end = entry->ends; end < entry->ends + 2; end++) {
            if (groups[end->group].has_gaps)
                *next[end->group]++ = cm_shape_footprint(&end->shape);
            if (cm_end_has_index_buffer(end) && groups[end->list_group].has_gaps)
                *next[end->list_group]++ = cm_grid_of(cm_end_list(end));
        }
}

/* Fields of one shape share a set of boxes, and so the answers that it remembers. */
static cm_status set_bytes(cm_group *group, cm_grid *grids, cm_boxes **last)
{
    size_t count = cm_boxes_tidy(grids, group->region_count);
    if (count == 1) {
        group->bytes.grid = *grids;
        return CM_OK;
    }
    group->bytes.grid = cm_grid_of((cm_span){grids->offset, group->needed});
    *last = group->bytes.boxes = cm_boxes_create(grids, count, *last);
    return *last ? CM_OK : CM_ERROR_HOST_MEMORY;
}

static cm_status find_bytes(cm_batch *batch)
{
    cm_group *groups = batch->groups.items;
    size_t count = batch->groups.count, regions = 0;
    for (size_t i = 0; i < count; i++)
        regions += groups[i].has_gaps ? groups[i].region_count : 0;
    if (regions == 0)
        return CM_OK;
    cm_grid **next = cm_reallocate(NULL, count * sizeof(cm_grid *) + regions * sizeof(cm_grid));
    if (!next)
        return CM_ERROR_HOST_MEMORY;
    cm_grid *room = (cm_grid *)(next + count);
    for (size_t i = 0; i < count; i++) {
        next[i] = room;
        room += groups[i].has_gaps ? groups[i].region_count : 0;
    }
    sort_regions(batch, next);

    cm_status status = CM_OK;
    cm_boxes *last[CM_USAGES] = {0};
    for (size_t i = 0; i < count && status == CM_OK; i++)
        if (groups[i].has_gaps)
            status =
                set_bytes(&groups[i], next[i] - groups[i].region_count, &last[groups[i].usage]);
    free(next);
    return status;
}

/* ---- The whole ---- */

cm_status cm_batch_make(cm_batch *batch, const cm_copy *copies, const cm_copy_extra *extras,
                        size_t count, cm_culprit *culprit)
{
    int most = batch->is_own ? MOST_OWN_COPIES : CM_MAX_COPIES;
    if (count > (size_t)most)
        return cm_fail(CM_ERROR_RANGE, "%zu copies exceed the limit of %d", count, most);
    if (count == 0)
        return CM_OK;
    CM_TRY(cm_require(copies));
    for (batch->place_count = 1; batch->place_count <= HANDLES_OF_A_COPY * count + 1;)
        batch->place_count *= 2;
    size_t likely = cm_min(2 * count, LIKELY_MEMBERS);
    if (!(batch->places = cm_reallocate(NULL, batch->place_count * sizeof *batch->places)) ||
        !CM_RESERVE(batch->entries, count) || !CM_RESERVE(batch->members, likely) ||
        !CM_RESERVE(batch->groups, likely))
        return CM_ERROR_HOST_MEMORY;
    memset(batch->places, 0xFF, batch->place_count * sizeof *batch->places);
    batch->slot_count = 1;

    CM_TRY(add_entries(batch, copies, extras, count, culprit));
    CM_TRY(batch->has_host_lists ? skip_repeats(batch, culprit) : CM_OK);
    return find_bytes(batch);
}

cm_status cm_batch_add_table(cm_batch *batch, cm_buffer *table)
{
    uint32_t member;
    if (!CM_RESERVE(batch->groups, 1))
        return CM_ERROR_HOST_MEMORY;
    CM_TRY(add_member(batch, table, &member));
    batch->members.items[member].groups[CM_USAGE_INDICES] = (uint32_t)batch->groups.count;
    batch->groups.items[batch->groups.count++] =
        (cm_group){.member = member,
                   .usage = CM_USAGE_INDICES,
                   .alignment = 1,
                   .bytes = cm_footprint_of(cm_window(table))};
    return CM_OK;
}

void cm_batch_clear(cm_batch *batch)
{
    CM_EACH (group, batch->groups)
        cm_boxes_drop(group->bytes.boxes);
    CM_EACH (list, batch->own_lists)
        free(*list);
    free(batch->entries.items);
    free(batch->members.items);
    free(batch->groups.items);
    free(batch->long_copies.items);
    free(batch->own_lists.items);
    free(batch->places);
    *batch = (cm_batch){0};
}
