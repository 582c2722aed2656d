#include "batch/mistakes.h"

#include "base/heap.h"
#include "coherence/check.h"

#include <stdlib.h>

static cm_status check_entry(const cm_run *run, const cm_entry *entry)
{
    cm_part target = cm_run_part(run, entry, CM_TARGET),
            source = cm_run_part(run, entry, CM_SOURCE);
    bool replaces = entry->combine == CM_COMBINE_REPLACE;
    CM_TRY(cm_check_written(source.storage, source.shape.bounds));
    CM_TRY(replaces ? CM_OK : cm_check_written(target.storage, target.shape.bounds));
    CM_TRY(cm_check_list(&target, replaces, &run->queue));
    return cm_check_list(&source, false, &run->queue);
}

static cm_status check_and_blame(void *run, const cm_entry *entry)
{
    return cm_run_blame(run, entry, check_entry(run, entry));
}

typedef struct row {
    uint32_t root;
    cm_span span;
    const cm_entry *entry;
} row;

typedef struct listing {
    const cm_run *run;
    row *end;
} listing;

/* Leaves out a list that it cannot get. */
static cm_status list_rows(void *context, const cm_entry *entry)
{
    listing *listing = context;
    const cm_run *run = listing->run;
    const cm_leg *leg = &entry->legs[CM_TARGET];
    cm_part part = cm_run_part(run, entry, CM_TARGET);
    cm_shape shape = cm_shape_uncounted(part.shape);
    void *fetched = part.list_storage ? cm_check_fetch_list(&part, &run->queue) : NULL;
    if (part.list_storage && !(shape.list.indices = fetched))
        return CM_OK;
    for (size_t position = 0, width = 0; position < shape.size; position += width) {
        size_t offset = cm_shape_locate(&shape, position, &width);
        if (offset != CM_SKIPPED)
            *listing->end++ =
                (row){cm_batch_root(run->batch, leg->stake), {offset, offset + width}, entry};
    }
    free(fetched);
    return CM_OK;
}

static int compare_rows(const void *left, const void *right)
{
    const row *a = left, *b = right;
    if (a->root != b->root)
        return a->root > b->root ? 1 : -1;
    return (a->span.start > b->span.start) - (a->span.start < b->span.start);
}

static bool may_meet(const cm_entry *a, const cm_entry *b)
{
    return a->combine != CM_COMBINE_REPLACE && a->combine == b->combine && a->type == b->type;
}

/* Rows that overlap rightly are all alike, so the one that reaches furthest stands for them. */
static cm_status compare_neighbours(cm_run *run, const row *rows, const row *end)
{
    for (const row *furthest = rows, *next = rows + 1; next < end; next++) {
        bool overlaps = next->root == furthest->root && next->span.start < furthest->span.end;
        if (overlaps && !may_meet(next->entry, furthest->entry)) {
            bool is_later = next->entry > furthest->entry;
            return cm_run_blame(
                run, (is_later ? next : furthest)->entry,
                cm_fail(CM_ERROR_CHECK,
                        "the target's byte at offset %zu is written twice, also by copies[%u]",
                        next->span.start, (is_later ? furthest : next)->entry->number));
        }
        if (!overlaps || next->span.end > furthest->span.end)
            furthest = next;
    }
    return CM_OK;
}

static cm_status check_targets(cm_run *run)
{
    size_t count = 0;
    CM_EACH_ENTRY (entry, run->batch)
        count += entry->legs[CM_TARGET].shape.grid.rows * entry->legs[CM_TARGET].shape.grid.slices;
    row *rows = cm_reallocate(NULL, count * sizeof *rows);
    if (!rows)
        return CM_OK;
    listing listing = {run, rows};
    cm_run_for_each(run, list_rows, &listing);
    qsort(rows, (size_t)(listing.end - rows), sizeof *rows, compare_rows);
    cm_status status = compare_neighbours(run, rows, listing.end);
    free(rows);
    return status;
}

cm_status cm_run_check(cm_run *run)
{
    CM_TRY(cm_run_for_each(run, check_and_blame, run));
    return run->batch->entry_count > 1 && run->batch->has_index_buffers ? check_targets(run)
                                                                        : CM_OK;
}
