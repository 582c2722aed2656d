/* The parts of an operation, and which operations must wait for others that use the same bytes. */
#include "storage/operation.h"

#include "base/lock.h"
#include "geometry/region.h"
#include "memory/budget.h"
#include "storage/skips.h"

static size_t running;
static const cm_operation *alone;

cm_status cm_require_index_buffer(const cm_buffer *indices)
{
    CM_TRY(cm_require_no_fork());
    if (indices && indices->references == 0)
        return cm_fail(CM_ERROR_CHECK, "the index buffer %s was already freed",
                       cm_quote(cm_name_of(indices)).text);
    return CM_OK;
}

cm_status cm_refuse_indices(const cm_buffer *indices, cm_span window, const cm_shape *shape)
{
    return cm_fail(CM_ERROR_RANGE, "%zu indices of %d bytes do not fit in the %zu bytes of %s",
                   shape->grid.rows, shape->list.size, cm_span_size(window),
                   cm_quote(cm_name_of(indices)).text);
}

static cm_status resolve_list(cm_part *part, cm_buffer *indices)
{
    cm_span window = cm_window(indices);
    size_t rows = part->shape.grid.rows, size = part->shape.list.size;
    if (rows > cm_span_size(window) / size)
        return cm_refuse_indices(indices, window, &part->shape);
    part->list_buffer = indices;
    part->list_span = (cm_span){window.start, window.start + rows * size};
    part->list_end = window.end;
    return CM_OK;
}

cm_status cm_part_resolve(cm_part *part, cm_buffer *buffer, const cm_region *region)
{
    cm_buffer *indices = region->kind == CM_REGION_INDEXED ? region->index_buffer : NULL;
    CM_TRY(cm_require_buffer(buffer));
    CM_TRY(cm_require_index_buffer(indices));

    cm_span window = cm_window(buffer);
    part->buffer = buffer;
    part->end = window.end;
    part->list_buffer = NULL;
    part->storage = part->list_storage = NULL;
    CM_TRY(cm_region_resolve(region, window, &part->shape));
    return indices && part->shape.size > 0 ? resolve_list(part, indices) : CM_OK;
}

cm_status cm_part_bind(cm_part *part)
{
    part->storage = part->buffer->root->storage;
    if (cm_window(part->buffer).end != part->end)
        return CM_AGAIN;
    if (!part->list_buffer)
        return CM_OK;
    part->list_storage = part->list_buffer->root->storage;
    if (part->list_storage->device != part->storage->device)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is on device %d, not on device %d",
                       part->list_storage->device, part->storage->device);
    return cm_window(part->list_buffer).end == part->list_end ? CM_OK : CM_AGAIN;
}

void cm_add_list(cm_operation *operation, const cm_part *part)
{
    if (!part->list_storage)
        return;
    cm_use *use = cm_add_use(operation, part->list_storage, CM_DEVICE,
                             cm_footprint_of(part->list_span), CM_READS);
    use->fetches = use->zeroes = true;
}

cm_status cm_part_point_to_list(cm_part *part, const cm_storage *written)
{
    cm_index_list *list = &part->shape.list;
    list->indices = cm_side_address(part->list_storage, CM_DEVICE) + part->list_span.start;
    list->device = part->list_storage->device;
    if ((uintptr_t)list->indices % list->size)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is not aligned to %d bytes", list->size);
    cm_skips_attach(list, part->storage, written);
    return CM_OK;
}

cm_status cm_use_allow_beside_accesses(const cm_use *use, const cm_queue *queue)
{
    const cm_storage *storage = use->storage;
    bool writes = cm_use_writes(use);
    bool reads_anywhere = use->is_source && !use->is_stale;
    CM_TRY(use->intent ? cm_opens_allow_access(storage, &use->bytes, writes, queue)
                       : cm_opens_allow_call(storage, reads_anywhere ? CM_NO_SIDE : use->side,
                                             &use->bytes, writes));
    if (use->side != CM_HOST || !(use->fetches || use->mirrors || use->intent))
        return CM_OK;
    size_t count;
    for (const cm_span *span = cm_footprint_spans(&use->bytes, &use->bounds, &count); count-- > 0;
         span++)
        CM_TRY(cm_opens_allow_download(storage, *span));
    return CM_OK;
}

uint32_t cm_count_spans_with(const cm_storage *storage, const cm_footprint *bytes, cm_states states)
{
    bool is_in_bounds = cm_ranges_find(&storage->ranges, cm_grid_bounds(&bytes->grid), states);
    if (!is_in_bounds || !bytes->boxes)
        return is_in_bounds;
    size_t count;
    uint32_t found = 0;
    for (const cm_span *span = cm_boxes_spans(bytes->boxes, &count); count-- > 0; span++)
        found += cm_ranges_find(&storage->ranges, *span, states) != 0;
    return found;
}

void cm_set_states(cm_ranges *ranges, const cm_footprint *bytes, cm_states from, cm_states to)
{
    size_t count;
    cm_span bounds = cm_grid_bounds(&bytes->grid);
    for (const cm_span *span = cm_footprint_spans(bytes, &bounds, &count); count-- > 0; span++)
        if (cm_ranges_find(ranges, *span, from))
            cm_ranges_set(ranges, *span, from, to);
}

/* Only under a budget must one ever run alone. */
static bool is_counted(const cm_operation *operation)
{
    return !operation->is_waiting && cm_has_budget();
}

void cm_operation_enter(cm_operation *operation)
{
    CM_EACH_USE (use, operation) {
        use->operation = operation;
        cm_list_append(&use->storage->uses, &use->link);
    }
    if (is_counted(operation))
        running++;
}

/* A storage may have been dropped meanwhile, if it was swapped away or is being spilled. */
void cm_operation_leave(cm_operation *operation)
{
    CM_EACH_USE (use, operation) {
        cm_list_remove(&use->link);
        if (use->storage->is_dropped)
            cm_storage_defer_end(use->storage);
    }
    if (is_counted(operation))
        running--;
}

/* A fetch covers a use's whole bounding range, and so does what it makes stale on the other side.
 */
static bool overlap(const cm_use *a, const cm_use *b)
{
    if (!cm_span_overlaps(a->bounds, b->bounds))
        return false;
    return a->side != b->side || a->is_stale || b->is_stale || a->lacks_zeros || b->lacks_zeros ||
           cm_footprints_overlap(&a->bytes, &b->bytes);
}

/* Checking mode reads beyond the bytes of a use. */
static bool conflict(const cm_use *a, const cm_use *b)
{
    return a->is_exclusive || b->is_exclusive || cm_checking() ||
           ((cm_use_changes_bytes(a) || cm_use_changes_bytes(b)) && overlap(a, b));
}

bool cm_is_being_used(const cm_storage *storage, cm_span span, bool only_for_writing)
{
    const cm_link *uses = &storage->uses;
    for (const cm_link *link = cm_list_first(uses); link; link = cm_list_next(uses, link)) {
        const cm_use *use = CM_OWNER(link, cm_use, link);
        if (!use->operation->is_waiting &&
            (use->is_exclusive || cm_span_overlaps(use->bounds, span)) &&
            (!only_for_writing || (cm_use_writes(use) && !use->keeps_values)))
            return true;
    }
    return false;
}

/* Of two that wait, the earlier goes first. So none starves, and no two wait for each other. */
bool cm_operation_must_wait(const cm_operation *operation)
{
    if (alone)
        return alone != operation || running > 0;
    CM_EACH_USE (use, operation) {
        const cm_link *others = &use->storage->uses;
        for (const cm_link *link = cm_list_first(others); link; link = cm_list_next(others, link)) {
            const cm_use *other = CM_OWNER(link, cm_use, link);
            const cm_operation *owner = other->operation;
            bool is_earlier =
                !owner->is_waiting || !operation->number || owner->number < operation->number;
            if (is_earlier && conflict(use, other))
                return true;
        }
    }
    return false;
}

void cm_operation_wait(cm_operation *operation)
{
    static uint64_t arrivals;
    operation->number = operation->number ? operation->number : ++arrivals;
    operation->is_waiting = true;
    cm_operation_enter(operation);
    cm_await_change();
    cm_operation_leave(operation);
}

void cm_operation_set_alone(const cm_operation *operation)
{
    alone = operation;
    cm_announce_change();
}

const cm_operation *cm_operation_that_is_alone(void)
{
    return alone;
}
