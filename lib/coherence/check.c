#include "coherence/check.h"

#include "base/heap.h"
#include "coherence/poison.h"
#include "coherence/strays.h"
#include "coherence/turns.h"
#include "memory/watch.h"
#include "storage/current.h"
#include "storage/pool.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cm_status cm_check_written(const cm_storage *storage, cm_span span)
{
    if (!storage->exposed && cm_ranges_find(&storage->ranges, span, CM_ANY_STATE) == CM_NOWHERE)
        return cm_fail(CM_ERROR_CHECK, "reading %zu bytes at offset %zu that were never written",
                       cm_span_size(span), span.start);
    return CM_OK;
}

cm_status cm_check_keeps_newer(const cm_storage *storage, cm_side side, cm_span span)
{
    cm_span newer;
    if (cm_ranges_next(&storage->ranges, &span, cm_only_on(side), &newer))
        return cm_fail(CM_ERROR_CHECK,
                       "the transfer would overwrite %zu bytes at offset %zu that are newer on the "
                       "%s; call cm_buffer_mark_modified() first if that is meant",
                       cm_span_size(newer), newer.start, cm_side_name(side));
    return CM_OK;
}

/* A dense copy of a side's bytes as they stand once the stream gets there, or NULL. On the host
 * they are a range that no queued work writes, and a release there must not call the back end. */
static unsigned char *copy_out(cm_storage *storage, cm_side side, const cm_shape *shape,
                               const cm_queue *queue)
{
    cm_block *block = cm_side_block(storage, side);
    unsigned char *copy = shape->size ? cm_allocate_zeroed(shape->size) : NULL;
    if (copy && side == CM_HOST)
        return memcpy(copy, block->place.address + shape->bounds.start, shape->size);
    cm_endpoint target = cm_memory_endpoint(cm_pageable_place(copy), shape->size);
    cm_endpoint source = {{block->place, *shape}, block, NULL};
    cm_flow flow = {&target, &source, .queue = queue, .waits = true, .uncounted = true};
    if (copy && cm_flow_run(&flow) == CM_OK)
        return copy;
    free(copy);
    return NULL;
}

static cm_status read_guard(cm_storage *storage, cm_side side, const cm_queue *queue)
{
    cm_block *block = cm_side_block(storage, side);
    if (!block || !block->has_guard)
        return CM_OK;
    size_t end = storage->ranges.size, intact = 0;
    cm_shape shape = cm_shape_of((cm_span){end, end + CM_GUARD_BYTES});
    unsigned char *guard = copy_out(storage, side, &shape, queue);
    while (intact < CM_GUARD_BYTES && (!guard || guard[intact] == CM_GUARD_VALUE))
        intact++;
    free(guard);
    if (intact == CM_GUARD_BYTES)
        return CM_OK;
    if (side == CM_HOST) /* one report for each overrun */
        memset(block->place.address + end, CM_GUARD_VALUE, CM_GUARD_BYTES);
    else
        cm_check_set_guard(block, end);
    return cm_fail(CM_ERROR_CHECK, "a write on the %s at offset %zu, past the end of %zu bytes",
                   cm_side_name(side), end + intact, end);
}

/* A resize moves the guard, so it must not run meanwhile. A claim of no bytes conflicts with such
 * calls alone. It cannot queue, so it goes before those that do, and gives way to one under way. */
cm_status cm_check_guard(cm_storage *storage, cm_side side, const cm_queue *queue)
{
    cm_claim claim = {.storage = storage};
    cm_claims set = {
        .locks = {.storages = &storage, .count = 1}, .items = &claim, .count = 1, .seniority = 1};
    if (cm_turns_find_earlier(&set, &claim))
        return CM_OK;
    cm_turns_hold(&set);
    cm_status status = read_guard(storage, side, queue);
    cm_turns_end(&set);
    return status;
}

static int compare_records(const void *left, const void *right)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static cm_status check_records(const cm_shape *shape, const cm_index_list *list,
                               cm_list_rules rules)
{
    const cm_grid *grid = &shape->grid;
    for (size_t row = 0; row < grid->rows; row++)
        if (cm_indices_record(list, row) >= list->limit &&
            (rules & CM_LIST_UNPADDED ||
             (int64_t)(cm_indices_record(list, row) + list->base) >= list->base))
            return cm_fail(CM_ERROR_CHECK,
                           "index %" PRId64 " at offset %zu of the index buffer would be skipped: "
                           "there are %zu records, from index %d",
                           (int64_t)(cm_indices_record(list, row) + list->base), row * list->size,
                           list->limit, list->base);

    size_t *records =
        rules & CM_LIST_UNIQUE ? cm_reallocate(NULL, grid->rows * sizeof *records) : NULL;
    if (!records)
        return CM_OK;
    for (size_t row = 0; row < grid->rows; row++)
        records[row] = cm_indices_record(list, row);
    qsort(records, grid->rows, sizeof *records, compare_records);
    cm_status status = CM_OK;
    for (size_t row = 1; row < grid->rows && status == CM_OK; row++)
        if (records[row] == records[row - 1] && records[row] < list->limit)
            status =
                cm_fail(CM_ERROR_CHECK, "target index %zu, the record at offset %zu, is repeated",
                        records[row] + list->base, grid->offset + records[row] * grid->row_pitch);
    free(records);
    return status;
}

void *cm_check_fetch_list(const cm_part *part, const cm_queue *queue)
{
    cm_part indices = {.storage = part->list_storage, .shape = cm_shape_of(part->list_span)};
    void *copy = cm_allocate_zeroed(indices.shape.size);
    cm_endpoint target = cm_memory_endpoint(cm_pageable_place(copy), indices.shape.size);
    cm_flow flow = {&target, .queue = queue, .waits = true, .uncounted = true};
    if (copy && cm_flow_fetch(flow, &indices, CM_DEVICE) == CM_OK)
        return copy;
    free(copy);
    return NULL;
}

cm_status cm_check_list(const cm_part *part, cm_list_rules rules, const cm_queue *queue)
{
    cm_index_list list = part->shape.list;
    if (!part->list_storage)
        return CM_OK;

    if (cm_check_written(part->list_storage, part->list_span) != CM_OK)
        return cm_fail(CM_ERROR_CHECK, "the index buffer %s was never written at offset %zu",
                       cm_quote(part->list_storage->owner->name).text, part->list_span.start);
    void *copy = cm_check_fetch_list(part, queue);
    list.indices = copy;
    cm_status status = copy ? check_records(&part->shape, &list, rules) : CM_OK;
    free(copy);
    return status;
}

cm_status cm_check_access(cm_storage *storage, cm_side side, const cm_grid *bytes)
{
    bool being_written = cm_opens_allow_call(storage, side, bytes, false) != CM_OK;
    return being_written ? CM_OK : cm_check_written(storage, cm_grid_bounds(bytes));
}

cm_status cm_check_download(const cm_claim *claim, const cm_queue *queue)
{
    if (!queue || !cm_is_stale(claim->storage, CM_HOST, claim->bounds))
        return CM_OK;
    CM_TRY(cm_queue_synchronize(queue));
    return cm_strays_find(claim, queue);
}

static bool shares_bytes(cm_open *other, const void *context)
{
    const cm_open *open = context;
    return other->side == open->side && cm_open_overlaps(other, open->side, &open->bytes);
}

static bool forget_original(cm_open *other, const void *writer)
{
    if (shares_bytes(other, writer)) {
        free(other->original);
        other->original = NULL;
    }
    return false;
}

/* The bounding range of a short list may be the whole buffer. */
static cm_shape compared_part(const cm_open *open)
{
    return open->is_listed ? cm_shape_of(cm_focus(cm_grid_bounds(&open->bytes), 0))
                           : cm_shape_of_grid(&open->bytes);
}

/* A read access under a write access may see its bytes change, so it is not compared. */
void cm_check_access_began(const cm_claim *claim)
{
    cm_storage *storage = claim->storage;
    cm_open *open = claim->open;
    open->is_listed = claim->is_listed;
    cm_span bounds = cm_grid_bounds(&open->bytes);
    cm_shape shape = compared_part(open);
    if (cm_intent_writes(open->intent))
        cm_opens_find(storage, CM_OPEN_READS | CM_OPEN_SNAPSHOTS, bounds, forget_original, open);
    else if (!cm_opens_find(storage, CM_OPEN_WRITES, bounds, shares_bytes, open))
        open->original = copy_out(storage, open->side, &shape, &open->queue);
}

static cm_status compare(cm_storage *storage, const cm_open *open)
{
    cm_shape shape = compared_part(open);
    unsigned char *now = copy_out(storage, open->side, &shape, &open->queue);
    const unsigned char *original = open->original; /* a writer may have come during the pause */
    size_t same = now && original && memcmp(now, original, shape.size) != 0 ? 0 : shape.size,
           unused;
    while (same < shape.size && now[same] == original[same])
        same++;
    free(now);
    if (same < shape.size)
        return cm_fail(CM_ERROR_CHECK, "a write on the %s at offset %zu, through a read access",
                       cm_side_name(open->side), cm_shape_locate(&shape, same, &unused));
    return CM_OK;
}

cm_status cm_check_access_ended(cm_storage *storage, cm_open *open, bool verifiable)
{
    /* One mistake may show in all three. Each takes in what it finds, and the last has the word. */
    if (open->old_states && !cm_is_single_copy(storage))
        cm_check_poison(storage, CM_HOST, cm_grid_bounds(&open->bytes), CM_DEVICE_ONLY);
    cm_status status = cm_strays_take_back(storage, open, verifiable);
    if (verifiable)
        status = cm_first_failure(cm_check_guard(storage, open->side, &open->queue), status);
    if (verifiable && open->original)
        status = cm_first_failure(compare(storage, open), status);
    free(open->original);
    open->original = NULL;
    return status;
}

static bool list_open(cm_open *open, const void *name)
{
    cm_blame(cm_open_refuse(open), "open access", name);
    fprintf(stderr, "cmbuffer: %s\n", cm_last_error());
    return false;
}

static void list_leak(cm_storage *storage)
{
    const char *name = storage->owner->name;
    if (!storage->orphaned)
        fprintf(stderr, "cmbuffer: leaked buffer %s: %zu bytes, reference count %ld\n",
                *name ? cm_quote(name).text : "(unnamed)", storage->ranges.size,
                (long)storage->owner->references);
    cm_opens_find(storage, CM_ALL_OPENS, (cm_span){0, SIZE_MAX}, list_open, name);
}

/* A destructor runs after the program's own exit handlers, which may still drop buffers. */
__attribute__((destructor(101))) static void list_leaks_at_exit(void)
{
    if (cm_checking() && !cm_forked)
        cm_pool_visit(list_leak);
}
