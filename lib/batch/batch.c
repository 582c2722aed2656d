#include "batch/batch.h"

#include "base/array.h"
#include "geometry/region.h"
#include "geometry/repeats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* From this size on, a contiguous copy across the bus is left to the copy engine. */
#define LONG_COPY (4 * CM_MIB)

enum {
    HANDLES_OF_A_COPY = 8 /* four buffers, and their roots */
};

static cm_status blame(size_t number, const cm_copy *copy, const char *part, cm_status status,
                       cm_culprit *culprit)
{
    cm_note_subject("copies[%zu]%s", number, part);
    *culprit = (cm_culprit){copy->target, copy->source};
    return status;
}

cm_status cm_batch_blame(const cm_batch *batch, const cm_entry *entry, cm_status status,
                         cm_culprit *culprit)
{
    cm_copy copy = {
        .target = batch->members[batch->stakes[entry->legs[CM_TARGET].stake].member].buffer,
        .source = batch->members[batch->stakes[entry->legs[CM_SOURCE].stake].member].buffer};
    return blame(entry->number, &copy, "", status, culprit);
}

static uint32_t *place_of(const cm_batch *batch, const cm_buffer *buffer)
{
    for (size_t i = (uintptr_t)buffer * UINT64_C(0x9E3779B97F4A7C15) >> 40;; i++) {
        uint32_t *place = &batch->places[i & (batch->place_count - 1)];
        if (*place == CM_NO_NUMBER || batch->members[*place].buffer == buffer)
            return place;
    }
}

static cm_status append_member(cm_batch *batch, cm_buffer *buffer, uint32_t root)
{
    if (!cm_array_reserve(&batch->members, &batch->member_room, batch->member_count + 1,
                          sizeof *batch->members))
        return CM_ERROR_HOST_MEMORY;
    batch->members[batch->member_count++] = (cm_member){.buffer = buffer, .root = root};
    return CM_OK;
}

static cm_status add_member(cm_batch *batch, cm_buffer *buffer)
{
    bool is_view = buffer->root != buffer;
    if (is_view && *place_of(batch, buffer->root) == CM_NO_NUMBER)
        CM_TRY(add_member(batch, buffer->root));
    uint32_t number = (uint32_t)batch->member_count;
    CM_TRY(append_member(batch, buffer, is_view ? *place_of(batch, buffer->root) : number));
    *place_of(batch, buffer) = number;
    return CM_OK;
}

static inline cm_status find_member(cm_batch *batch, cm_buffer *buffer)
{
    return *place_of(batch, buffer) == CM_NO_NUMBER ? add_member(batch, buffer) : CM_OK;
}

static inline cm_status add_members(cm_batch *batch, cm_buffer *buffer, const cm_region *region)
{
    CM_TRY(cm_require_buffer(buffer));
    CM_TRY(find_member(batch, buffer));
    cm_buffer *indices = region->kind == CM_REGION_INDEXED ? region->index_buffer : NULL;
    CM_TRY(cm_require_index_buffer(indices));
    return indices ? find_member(batch, indices) : CM_OK;
}

cm_status cm_batch_gather(cm_batch *batch, const cm_copy *copies, size_t count, cm_culprit *culprit)
{
    if (count > CM_MAX_COPIES)
        return cm_fail(CM_ERROR_RANGE, "%zu copies exceed the limit of %d", count, CM_MAX_COPIES);
    if (count == 0)
        return CM_OK;
    CM_TRY(cm_require(copies));
    for (batch->place_count = 1; batch->place_count <= HANDLES_OF_A_COPY * count;)
        batch->place_count *= 2;
    if (!(batch->places = cm_reallocate(NULL, batch->place_count * sizeof *batch->places)) ||
        !(batch->entries = cm_reallocate(NULL, count * sizeof *batch->entries)) ||
        !(batch->long_entries = cm_reallocate(NULL, count * sizeof *batch->long_entries)))
        return CM_ERROR_HOST_MEMORY;
    memset(batch->places, 0xFF, batch->place_count * sizeof *batch->places);

    for (size_t i = 0; i < count; i++) {
        const cm_copy *copy = &copies[i];
        cm_status status = add_members(batch, copy->target, &copy->target_region);
        if (status != CM_OK)
            return blame(i, copy, ": target", status, culprit);
        if ((status = add_members(batch, copy->source, &copy->source_region)) != CM_OK)
            return blame(i, copy, ": source", status, culprit);
    }
    return CM_OK;
}

__attribute__((noinline)) static cm_status add_stake(cm_batch *batch, uint32_t member, cm_role role)
{
    if (!cm_array_reserve(&batch->stakes, &batch->stake_room, batch->stake_count + 1,
                          sizeof *batch->stakes))
        return CM_ERROR_HOST_MEMORY;
    batch->members[member].stakes[role] = (uint32_t)batch->stake_count;
    batch->stakes[batch->stake_count++] = (cm_stake){.member = member,
                                                     .slot = (uint32_t)batch->slot_count,
                                                     .role = (uint8_t)role,
                                                     .alignment = 1};
    batch->slot_count += cm_role_is_open_ended(role) ? CM_SLOTS_WITH_LIST : 1;
    cm_member *root = &batch->members[batch->members[member].root];
    *(cm_role_writes(role) ? &root->is_written : &root->is_read) = true;
    return CM_OK;
}

static cm_status find_stake(cm_batch *batch, uint32_t member, cm_role role, uint32_t *out)
{
    member = cm_role_is_open_ended(role) ? member : batch->members[member].root;
    const uint32_t *stake = &batch->members[member].stakes[role];
    CM_TRY(*stake == CM_NO_NUMBER ? add_stake(batch, member, role) : CM_OK);
    *out = *stake;
    return CM_OK;
}

/* A message is usually filled from end to end, and needs no sorting then. */
static void add_bytes(cm_stake *stake, cm_span bounds, bool has_gaps)
{
    cm_grid *range = &stake->bytes;
    if (stake->grid_count++ == 0)
        *range = cm_grid_of(bounds);
    stake->has_gaps |=
        has_gaps || bounds.start < range->offset || bounds.start > range->offset + range->width;
    range->width = cm_max(range->width, bounds.end - range->offset);
}

static cm_span window_of(const cm_batch *batch, uint32_t member)
{
    return cm_window(batch->members[member].buffer, cm_batch_storage(batch, member));
}

static cm_status add_list(cm_batch *batch, cm_leg *leg, const cm_buffer *indices)
{
    uint32_t member = *place_of(batch, indices);
    leg->list_start = window_of(batch, member).start;
    CM_TRY(cm_require_indices(indices, cm_batch_storage(batch, member), leg->shape.grid.rows,
                              leg->shape.list.size));
    CM_TRY(find_stake(batch, member, CM_ROLE_INDICES, &leg->list_stake));
    cm_stake *stake = &batch->stakes[leg->list_stake];
    stake->needed = cm_max(stake->needed, cm_leg_list(leg).end);
    stake->alignment = (uint8_t)cm_max(stake->alignment, leg->shape.list.size);
    add_bytes(stake, cm_leg_list(leg), false);
    batch->has_index_buffers = true;
    batch->has_odd_lists |= (leg->list_start & (leg->shape.list.size - 1U)) != 0;
    return CM_OK;
}

static cm_status add_leg(cm_batch *batch, const cm_entry *entry, cm_leg *leg, uint32_t member,
                         const cm_buffer *indices, cm_role role)
{
    const cm_grid *grid = &leg->shape.grid;
    size_t element = entry->combine == CM_COMBINE_REPLACE ? 1 : cm_type_size(entry->type);
    if ((grid->offset | grid->width | grid->row_pitch | grid->slice_pitch) & (element - 1))
        return cm_fail(CM_ERROR_INVALID,
                       "offset %zu, width %zu and pitches %zu and %zu are not all multiples of the "
                       "type's %zu bytes",
                       grid->offset, grid->width, grid->row_pitch, grid->slice_pitch, element);
    leg->list_stake = CM_NO_NUMBER;
    CM_TRY(indices ? add_list(batch, leg, indices) : CM_OK);
    CM_TRY(find_stake(batch, member, role, &leg->stake));
    cm_stake *stake = &batch->stakes[leg->stake];
    stake->needed = cm_max(stake->needed, indices ? grid->offset : leg->shape.bounds.end);
    stake->alignment = (uint8_t)cm_max(stake->alignment, element);
    stake->moved += leg->shape.size;
    add_bytes(stake, leg->shape.bounds, grid->rows > 1 && !leg->shape.list.size);
    return CM_OK;
}

static cm_status require_combination(const cm_copy *copy)
{
    if (copy->reserved[0] | copy->reserved[1] | copy->reserved[2])
        return cm_require_zeros(copy->reserved, sizeof copy->reserved / sizeof *copy->reserved);
    if (copy->combine > CM_COMBINE_MAX)
        return cm_fail(CM_ERROR_INVALID, "combine %" PRIu32 " is unknown", copy->combine);
    if (copy->type > CM_TYPE_DOUBLE)
        return cm_fail(CM_ERROR_INVALID, "type %" PRIu32 " is unknown", copy->type);
    if (copy->combine != CM_COMBINE_REPLACE && copy->type == CM_TYPE_BYTES)
        return cm_fail(CM_ERROR_INVALID, "to combine, a copy needs a type");
    return CM_OK;
}

/* `part` says which of its arguments a failure is about. */
static cm_status add_entry(cm_batch *batch, const cm_copy *copy, size_t number, const char **part)
{
    cm_entry *entry = &batch->entries[batch->entry_count];
    cm_leg *target = &entry->legs[CM_TARGET], *source = &entry->legs[CM_SOURCE];
    uint32_t to = *place_of(batch, copy->target), from = *place_of(batch, copy->source);
    *part = ": target";
    CM_TRY(cm_region_resolve(&copy->target_region, window_of(batch, to), &target->shape));
    *part = ": source";
    CM_TRY(cm_region_resolve(&copy->source_region, window_of(batch, from), &source->shape));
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
    entry->own_slot = 0;
    const cm_buffer *scatters = copy->target_region.index_buffer,
                    *gathers = copy->source_region.index_buffer;
    bool combines = copy->combine != CM_COMBINE_REPLACE;
    bool overwrites = cm_shape_is_dense(&target->shape) && !gathers && !combines;
    *part = ": target";
    CM_TRY(add_leg(batch, entry, target, to, scatters,
                   scatters     ? CM_ROLE_SCATTERED
                   : overwrites ? CM_ROLE_OVERWRITTEN
                                : CM_ROLE_UPDATED));
    *part = ": source";
    CM_TRY(add_leg(batch, entry, source, from, gathers, gathers ? CM_ROLE_GATHERED : CM_ROLE_READ));

    cm_member *root = &batch->members[batch->members[to].root];
    root->lands_on_device |= scatters || gathers;
    root->needs_atomics |= scatters && combines;
    cm_stake *written = &batch->stakes[target->stake];
    if ((scatters || gathers) && !written->error_slot)
        written->error_slot = (uint32_t)batch->slot_count++;
    if (overwrites && cm_shape_is_dense(&source->shape) && source->shape.size >= LONG_COPY) {
        entry->own_slot = (uint32_t)batch->slot_count++;
        batch->long_entries[batch->long_count++] = (uint32_t)batch->entry_count;
    }
    batch->entry_count++;
    return CM_OK;
}

static void drop_stakes(cm_batch *batch)
{
    while (batch->stake_count > 0)
        cm_boxes_drop(batch->stakes[--batch->stake_count].boxes);
}

__attribute__((flatten)) cm_status cm_batch_resolve(cm_batch *batch, const cm_copy *copies,
                                                    size_t count, cm_culprit *culprit)
{
    drop_stakes(batch);
    batch->entry_count = batch->long_count = 0;
    batch->slot_count = 1;
    batch->has_index_buffers = batch->has_odd_lists = batch->overwrites_sources = false;
    for (cm_member *member = batch->members; member < batch->members + batch->member_count;
         member++) {
        *member = (cm_member){.buffer = member->buffer, .root = member->root};
        memset(member->stakes, 0xFF, sizeof member->stakes);
    }
    for (size_t i = 0; i < count; i++) {
        const char *part;
        cm_status status = add_entry(batch, &copies[i], i, &part);
        if (status != CM_OK)
            return blame(i, &copies[i], part, status, culprit);
    }
    return CM_OK;
}

/* The bytes that a leg may touch, however its buffer grows. */
static cm_grid reach_of(const cm_batch *batch, const cm_leg *leg)
{
    uint32_t member = batch->stakes[leg->stake].member;
    if (cm_leg_has_index_buffer(leg) && batch->members[member].root == member)
        return cm_grid_of((cm_span){leg->shape.grid.offset, CM_MAX_SIZE});
    return cm_shape_footprint(&leg->shape);
}

/* Grids, sorted into numbered heaps. */
typedef struct heaps {
    cm_grid *grids;
    size_t *ends; /* at first the sizes, then where the next grid goes */
} heaps;

/* Gives the number of all grids. */
static size_t lay_out(heaps *heaps, size_t count)
{
    size_t start = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = heaps->ends[i];
        heaps->ends[i] = start;
        start += size;
    }
    return start;
}

static cm_grid *tidy_heap(const heaps *heaps, size_t number, size_t *count)
{
    size_t start = number ? heaps->ends[number - 1] : 0;
    *count = heaps->ends[number] - start;
    *count = *count ? cm_boxes_tidy(heaps->grids + start, *count) : 0;
    return heaps->grids + start;
}

static cm_status find_bytes(cm_batch *batch, heaps *heaps)
{
    const cm_stake *stakes = batch->stakes;
    for (size_t i = 0; i < batch->stake_count; i++)
        heaps->ends[i] = stakes[i].has_gaps ? stakes[i].grid_count : 0;
    if (lay_out(heaps, batch->stake_count) == 0)
        return CM_OK;
    CM_EACH_ENTRY (entry, batch)
        for (const cm_leg *leg = entry->legs; leg < entry->legs + 2; leg++) {
            if (stakes[leg->stake].has_gaps)
                heaps->grids[heaps->ends[leg->stake]++] = cm_shape_footprint(&leg->shape);
            if (cm_leg_has_index_buffer(leg) && stakes[leg->list_stake].has_gaps)
                heaps->grids[heaps->ends[leg->list_stake]++] = cm_grid_of(cm_leg_list(leg));
        }

    cm_boxes *last[CM_ROLES] = {0}; /* fields of one shape share a set, and so its answers */
    for (size_t i = 0, count; i < batch->stake_count; i++) {
        cm_stake *stake = &batch->stakes[i];
        if (!stake->has_gaps)
            continue;
        const cm_grid *grids = tidy_heap(heaps, i, &count);
        stake->bytes = count > 1 ? cm_grid_of((cm_span){grids->offset, stake->needed}) : *grids;
        if (count > 1 &&
            !(last[stake->role] = stake->boxes = cm_boxes_create(grids, count, last[stake->role])))
            return CM_ERROR_HOST_MEMORY;
    }
    return CM_OK;
}

static bool is_read_and_written(const cm_member *root)
{
    return root->is_read && root->is_written;
}

/* Gives each root that is both read and written the set of its targets. */
static cm_status find_targets(const cm_batch *batch, heaps *heaps, cm_boxes **targets)
{
    memset(heaps->ends, 0, batch->member_count * sizeof *heaps->ends);
    CM_EACH_ENTRY (entry, batch)
        heaps->ends[cm_batch_root(batch, entry->legs[CM_TARGET].stake)]++;
    lay_out(heaps, batch->member_count);
    CM_EACH_ENTRY (entry, batch)
        heaps->grids[heaps->ends[cm_batch_root(batch, entry->legs[CM_TARGET].stake)]++] =
            reach_of(batch, &entry->legs[CM_TARGET]);
    for (size_t i = 0, count; i < batch->member_count; i++)
        if (is_read_and_written(&batch->members[i])) {
            const cm_grid *grids = tidy_heap(heaps, i, &count);
            if (!(targets[i] = cm_boxes_create(grids, count, NULL)))
                return CM_ERROR_HOST_MEMORY;
        }
    return CM_OK;
}

static cm_status compare_with_targets(cm_batch *batch, cm_boxes *const *targets,
                                      cm_culprit *culprit)
{
    size_t budget = cm_boxes_budget(2 * batch->entry_count);
    CM_EACH_ENTRY (entry, batch) {
        const cm_leg *source = &entry->legs[CM_SOURCE];
        cm_boxes *written = targets[cm_batch_root(batch, source->stake)];
        cm_grid read = reach_of(batch, source);
        entry->is_overwritten = written && cm_boxes_search(written, &read, &budget);
        batch->overwrites_sources |= entry->is_overwritten;

        for (const cm_leg *leg = entry->legs; leg < entry->legs + 2; leg++) {
            if (!cm_leg_has_index_buffer(leg))
                continue;
            written = targets[cm_batch_root(batch, leg->list_stake)];
            read = cm_grid_of(cm_leg_list(leg));
            if (written && cm_boxes_overlap_grid(written, &read))
                return cm_batch_blame(
                    batch, entry,
                    cm_fail(CM_ERROR_INVALID, "the index list lies within a target region"),
                    culprit);
        }
    }
    return CM_OK;
}

static bool stakes_overlap(const cm_stake *a, const cm_stake *b)
{
    return cm_boxes_meet(&a->bytes, a->boxes, &b->bytes, b->boxes);
}

/* A quick look at whole stakes, which errs towards true. */
static bool may_overwrite_sources(const cm_batch *batch)
{
    for (const cm_stake *stake = batch->stakes; stake < batch->stakes + batch->stake_count;
         stake++) {
        const cm_member *root = &batch->members[batch->members[stake->member].root];
        if (!is_read_and_written(root))
            continue;
        if (cm_role_is_open_ended(stake->role))
            return true;
        for (cm_role role = 0; cm_role_writes(stake->role) && !cm_role_writes(role); role++)
            if (root->stakes[role] != CM_NO_NUMBER &&
                stakes_overlap(stake, &batch->stakes[root->stakes[role]]))
                return true;
    }
    return false;
}

static cm_status find_overlaps(cm_batch *batch, heaps *heaps, cm_culprit *culprit)
{
    cm_boxes **targets = cm_allocate_zeroed(batch->member_count * sizeof(cm_boxes *));
    if (!targets)
        return CM_ERROR_HOST_MEMORY;
    cm_status status = find_targets(batch, heaps, targets);
    if (status == CM_OK)
        status = compare_with_targets(batch, targets, culprit);
    for (size_t i = 0; i < batch->member_count; i++)
        cm_boxes_drop(targets[i]);
    free(targets);
    return status;
}

static bool has_same_target_list(const cm_entry *a, const cm_entry *b)
{
    const cm_shape *x = &a->legs[CM_TARGET].shape, *y = &b->legs[CM_TARGET].shape;
    return x->list.indices == y->list.indices && x->list.size == y->list.size &&
           x->grid.rows == y->grid.rows &&
           cm_leg_has_index_buffer(&a->legs[CM_SOURCE]) ==
               cm_leg_has_index_buffer(&b->legs[CM_SOURCE]);
}

/* Copies in a row often share a list. */
static cm_status skip_repeats(cm_batch *batch, cm_culprit *culprit)
{
    cm_entry last = {0};
    const void *in_place_of_last = NULL;
    CM_EACH_ENTRY (entry, batch) {
        cm_shape *target = &entry->legs[CM_TARGET].shape;
        if (!target->list.indices || entry->combine != CM_COMBINE_REPLACE)
            continue;
        if (has_same_target_list(entry, &last)) {
            target->list.indices = in_place_of_last;
            continue;
        }
        if (!CM_RESERVE(batch->lists_without_repeats, 1))
            return CM_ERROR_HOST_MEMORY;
        last = *entry;
        void **copy = &batch->lists_without_repeats.items[batch->lists_without_repeats.count++];
        cm_status status = cm_skip_repeats(target, &entry->legs[CM_SOURCE].shape, copy);
        if (status != CM_OK)
            return cm_batch_blame(batch, entry, status, culprit);
        in_place_of_last = target->list.indices;
    }
    return CM_OK;
}

cm_status cm_batch_survey(cm_batch *batch, cm_culprit *culprit)
{
    if (batch->entry_count == 0)
        return CM_OK;
    CM_TRY(skip_repeats(batch, culprit));
    size_t grids = batch->entry_count * (batch->has_index_buffers ? 4 : 2);
    heaps heaps = {.grids = cm_reallocate(
                       NULL, grids * sizeof(cm_grid) +
                                 cm_max(batch->stake_count, batch->member_count) * sizeof(size_t))};
    if (!heaps.grids)
        return CM_ERROR_HOST_MEMORY;
    heaps.ends = (size_t *)(heaps.grids + grids);
    cm_status status = find_bytes(batch, &heaps);
    if (status == CM_OK && may_overwrite_sources(batch))
        status = find_overlaps(batch, &heaps, culprit);
    free(heaps.grids);
    return status;
}

/* Gives the size of the host lists, and with `room` moves them there. Copies in a row that share a
 * list go on sharing it. */
static size_t move_lists(const cm_batch *batch, char *room)
{
    size_t total = 0;
    for (int leg = CM_TARGET; leg <= CM_SOURCE; leg++) {
        cm_placed_list last = {0};
        CM_EACH_ENTRY (entry, batch) {
            cm_shape *shape = &entry->legs[leg].shape;
            size_t size = shape->grid.rows * shape->list.size;
            if (!shape->list.indices)
                continue;
            if (shape->list.indices != last.indices || size != last.size) {
                last = (cm_placed_list){shape->list.indices, size, total};
                total += cm_round_up(size, sizeof(int64_t));
                if (room)
                    memcpy(room + last.offset, last.indices, size);
            }
            if (room)
                shape->list.indices = room + last.offset;
        }
    }
    return total;
}

cm_status cm_batch_keep_lists(cm_batch *batch)
{
    size_t size = move_lists(batch, NULL);
    if (size == 0)
        return CM_OK;
    free(batch->lists); /* those of an earlier attempt */
    if (!(batch->lists = cm_reallocate(NULL, size)))
        return CM_ERROR_HOST_MEMORY;
    move_lists(batch, batch->lists);
    return CM_OK;
}

cm_status cm_batch_add_table(cm_batch *batch, cm_buffer *table, size_t size)
{
    uint32_t member = (uint32_t)batch->member_count;
    if (!cm_array_reserve(&batch->stakes, &batch->stake_room, batch->stake_count + 1,
                          sizeof *batch->stakes))
        return CM_ERROR_HOST_MEMORY;
    CM_TRY(append_member(batch, table, member));
    batch->stakes[batch->stake_count++] = (cm_stake){.member = member,
                                                     .role = CM_ROLE_INDICES,
                                                     .alignment = 1,
                                                     .bytes = cm_grid_of((cm_span){0, size})};
    return CM_OK;
}

void cm_batch_free(cm_batch *batch)
{
    drop_stakes(batch);
    free(batch->members);
    free(batch->stakes);
    free(batch->entries);
    free(batch->long_entries);
    free(batch->places);
    free(batch->lists);
    CM_EACH (list, batch->lists_without_repeats)
        free(*list);
    free(batch->lists_without_repeats.items);
}
