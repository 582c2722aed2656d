/* The mistakes that show in an operation's arguments: reading what was never written, a transfer
 * over newer bytes, and index buffers that skip or repeat. Without memory, or if the device fails,
 * a list goes unchecked. */
#include "check/arguments.h"

#include "base/heap.h"
#include "base/lock.h"
#include "transfer/devices.h"
#include "transfer/move.h"

#include <inttypes.h>
#include <stdlib.h>

/* ---- States, with the lock held ---- */

static bool is_unwritten(const cm_storage *storage, cm_span span)
{
    return !storage->exposed && cm_ranges_find(&storage->ranges, span, CM_ANY_STATE) == CM_NOWHERE;
}

static cm_status require_written(const cm_storage *storage, cm_span span)
{
    if (is_unwritten(storage, span))
        return cm_fail(CM_ERROR_CHECK, "reading %zu bytes at offset %zu that were never written",
                       cm_span_size(span), span.start);
    return CM_OK;
}

static bool overlaps(cm_open *open, const void *bytes)
{
    return cm_open_overlaps(open, bytes);
}

/* A kernel may read through one access what it writes through another. */
static cm_status check_use(const cm_operation *operation, const cm_use *use)
{
    const cm_storage *storage = use->storage;
    if (use->intent && use->mode == CM_READS &&
        !cm_opens_find(storage, CM_OPEN_WRITES, use->bounds, overlaps, &use->bytes))
        return require_written(storage, use->bounds);

    cm_span rest = use->bounds, newer;
    if (operation->is_transfer && use->outcome == CM_BECOMES_SYNCED &&
        cm_ranges_next(&storage->ranges, &rest, cm_only_on(use->side), &newer))
        return cm_fail(CM_ERROR_CHECK,
                       "the transfer would overwrite %zu bytes at offset %zu that are newer on the "
                       "%s; call cm_buffer_mark_modified() first if that is meant",
                       cm_span_size(newer), newer.start, cm_side_name(use->side));
    return CM_OK;
}

static cm_status check_states(const cm_part *part)
{
    CM_TRY(part->reads ? require_written(part->storage, part->shape.bounds) : CM_OK);
    if (part->list_storage && is_unwritten(part->list_storage, part->list_span))
        return cm_fail(CM_ERROR_CHECK, "the index buffer %s was never written at offset %zu",
                       cm_quote(part->list_storage->owner->name).text, part->list_span.start);
    return CM_OK;
}

/* ---- Index buffers ---- */

/* Copies the bytes of the list that have these states from one side. */
static cm_status read_side(const cm_part *part, cm_side side, cm_states states, char *indices)
{
    const cm_storage *storage = part->list_storage;
    const cm_block *block = cm_side_block(storage, side);
    if (!block)
        return CM_OK;
    cm_footprint bytes = cm_footprint_of(part->list_span);
    cm_events writes;
    cm_events_init(&writes);
    cm_lock();
    cm_pending_collect(&block->pending, &bytes, false, NULL, &writes);
    cm_unlock();
    CM_TRY(cm_events_await(&writes, NULL));

    cm_queue queue;
    CM_TRY(cm_service_queue(storage->device, &queue));
    for (cm_span rest = part->list_span, run;;) {
        cm_lock();
        bool has_run = cm_ranges_next(&storage->ranges, &rest, states, &run);
        cm_unlock();
        if (!has_run)
            return CM_OK;
        cm_span window = {0, cm_span_size(run)};
        cm_operand source = {block->place, cm_shape_of(run)};
        cm_operand target = {cm_pageable_place(indices + (run.start - part->list_span.start)),
                             cm_shape_of(window)};
        CM_TRY(cm_move(&(cm_route){&target, &source, NULL, &queue}, window));
    }
}

/* The indices as a kernel of the operation will see them, for the caller to free; or NULL. The
 * program's own work on the stream may still be writing an exposed list. */
static void *read_list(const cm_operation *operation, const cm_part *part)
{
    const cm_storage *storage = part->list_storage;
    char *indices = cm_allocate_zeroed(cm_span_size(part->list_span));
    if (indices && (!operation->queue || cm_queue_synchronize(operation->queue) == CM_OK) &&
        read_side(part, CM_HOST, cm_stale_on(storage, CM_DEVICE), indices) == CM_OK &&
        read_side(part, CM_DEVICE, cm_current_on(storage, CM_DEVICE), indices) == CM_OK)
        return indices;
    free(indices);
    return NULL;
}

/* An index below the base pads a list. */
static cm_status require_no_skips(const cm_part *part)
{
    const cm_index_list *list = &part->shape.list;
    for (size_t row = 0; row < part->shape.grid.rows; row++) {
        size_t record = cm_indices_record(list, row);
        int64_t index = (int64_t)(record + list->base);
        if (record >= list->limit && (part->is_unpadded || index >= list->base))
            return cm_fail(CM_ERROR_CHECK,
                           "index %" PRId64 " at offset %zu of the index buffer would be skipped: "
                           "there are %zu records, from index %d",
                           index, row * list->size, list->limit, list->base);
    }
    return CM_OK;
}

/* ---- Bytes that are written twice ---- */

typedef struct row {
    const cm_storage *storage;
    cm_span span;
    size_t part;
    uint8_t combine;
    bool may_repeat; /* in a host list, the last wins */
} row;

typedef CM_ARRAY(row) rows;

static void list_rows(rows *written, const cm_part *part, size_t number)
{
    cm_shape shape = cm_shape_uncounted(part->shape);
    if (!CM_RESERVE(*written, shape.grid.rows * shape.grid.slices) || !written->items)
        return;
    for (size_t position = 0, width = 0; position < shape.size; position += width) {
        size_t offset = cm_shape_locate(&shape, position, &width);
        if (offset != CM_SKIPPED)
            written->items[written->count++] = (row){part->storage,
                                                     {offset, offset + width},
                                                     number,
                                                     part->combine,
                                                     !part->list_storage};
    }
}

static int compare_rows(const void *left, const void *right)
{
    const row *a = left, *b = right;
    if (a->storage != b->storage)
        return (uintptr_t)a->storage > (uintptr_t)b->storage ? 1 : -1;
    return (a->span.start > b->span.start) - (a->span.start < b->span.start);
}

static cm_status refuse_overlap(cm_operation *operation, const row *earlier, const row *later)
{
    size_t offset = later->span.start;
    operation->failed_part = cm_max(earlier->part, later->part);
    cm_part other;
    operation->stages->get_part(operation, cm_min(earlier->part, later->part), &other);
    if (earlier->part != later->part)
        return cm_fail(CM_ERROR_CHECK,
                       "the target's byte at offset %zu is written twice, also by copies[%u]",
                       offset, other.copy);
    const cm_grid *grid = &other.shape.grid;
    return cm_fail(CM_ERROR_CHECK, "target index %zu, the record at offset %zu, is repeated",
                   (offset - grid->offset) / grid->row_pitch + other.shape.list.base, offset);
}

/* Rows that rightly overlap are all alike, so the one that reaches furthest stands for them. */
static cm_status require_single_writes(cm_operation *operation, rows *written)
{
    if (written->count < 2)
        return CM_OK;
    qsort(written->items, written->count, sizeof(row), compare_rows);
    const row *furthest = written->items, *end = furthest + written->count;
    for (const row *next = furthest + 1; next < end; next++) {
        bool meet = next->storage == furthest->storage && next->span.start < furthest->span.end;
        bool may_meet = (next->combine && next->combine == furthest->combine) ||
                        (next->may_repeat && next->part == furthest->part);
        if (meet && !may_meet)
            return refuse_overlap(operation, furthest, next);
        if (!meet || next->span.end > furthest->span.end)
            furthest = next;
    }
    return CM_OK;
}

/* ---- All of them ---- */

static cm_status check_part(const cm_operation *operation, cm_part *part, size_t number,
                            rows *written)
{
    cm_lock();
    cm_status status = check_states(part);
    cm_unlock();
    CM_TRY(status);

    void *indices = part->list_storage ? read_list(operation, part) : NULL;
    if (part->list_storage && !indices)
        return CM_OK;
    if (indices) {
        part->shape.list.indices = indices;
        status = require_no_skips(part);
    }
    if (written && part->writes)
        list_rows(written, part, number);
    free(indices);
    return status;
}

/* Without an index buffer, the call itself has seen to overlaps. */
static cm_status check_parts(cm_operation *operation)
{
    cm_part part;
    bool may_overlap = false;
    for (size_t i = 0; operation->stages->get_part(operation, i, &part); i++)
        may_overlap |= part.writes && part.list_storage;

    rows written = {0};
    cm_status status = CM_OK;
    for (size_t i = 0; status == CM_OK && operation->stages->get_part(operation, i, &part); i++)
        if ((status = check_part(operation, &part, i, may_overlap ? &written : NULL)) != CM_OK)
            operation->failed_part = i;
    if (status == CM_OK)
        status = require_single_writes(operation, &written);
    free(written.items);
    return status;
}

cm_status cm_check_arguments(cm_operation *operation)
{
    cm_status status = CM_OK;
    cm_lock();
    for (size_t i = 0; i < operation->use_count && status == CM_OK; i++)
        if ((status = check_use(operation, &operation->uses[i])) != CM_OK)
            operation->failed_use = i;
    cm_unlock();
    return status == CM_OK && operation->stages->get_part ? check_parts(operation) : status;
}
