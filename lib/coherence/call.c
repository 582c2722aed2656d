#include "coherence/call.h"

#include "coherence/ensure.h"
#include "coherence/validity.h"
#include "geometry/region.h"
#include "storage/locks.h"
#include "storage/opens.h"
#include "storage/skipped.h"

static cm_status resolve_list(cm_part *part, const cm_buffer *indices)
{
    cm_storage *storage = indices->root->storage;
    cm_span window = cm_window(indices, storage);
    const cm_index_list *list = &part->shape.list;
    size_t rows = part->shape.grid.rows;
    if (rows * list->size > cm_span_size(window))
        return cm_fail(CM_ERROR_RANGE, "%zu indices of %d bytes do not fit in the %zu bytes of %s",
                       rows, list->size, cm_span_size(window), cm_quote(cm_name_of(indices)).text);
    if (storage->device != part->storage->device)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is on device %d, not on device %d",
                       storage->device, part->storage->device);
    part->list_storage = storage;
    part->list_span = (cm_span){window.start, window.start + rows * list->size};
    return CM_OK;
}

static cm_status resolve(cm_part *part, const cm_buffer *buffer, const cm_region *region)
{
    part->storage = buffer->root->storage;
    part->list_storage = NULL;
    CM_TRY(cm_region_resolve(region, cm_window(buffer, part->storage), &part->shape));
    const cm_buffer *indices = region->index_buffer;
    return indices && part->shape.size > 0 ? resolve_list(part, indices) : CM_OK;
}

static cm_status begin(cm_call *call, size_t count, const cm_region *const *regions,
                       const cm_stream *stream)
{
    for (size_t i = 0; i < count; i++) {
        CM_TRY(cm_require_buffer(call->buffers[i]));
        if (regions[i]->kind == CM_REGION_INDEXED && regions[i]->index_buffer) {
            call->buffers[2 + i] = regions[i]->index_buffer;
            if (cm_require_buffer(regions[i]->index_buffer) != CM_OK)
                return cm_fail(CM_ERROR_CHECK, "the index buffer %s was already freed",
                               cm_quote(cm_name_of(regions[i]->index_buffer)).text);
        }
    }
    call->locked_count = cm_lock_buffers(call->buffers, CM_PARTS_OF_A_CALL, call->locked);

    for (size_t i = 0; i < count; i++) {
        cm_status status = resolve(&call->parts[i], call->buffers[i], regions[i]);
        if (status != CM_OK && count > 1)
            cm_note_subject(i == 0 ? "target" : "source");
        CM_TRY(status);
    }
    return stream ? cm_backend->identify(*stream, call->parts[0].storage->device, &call->queue)
                  : CM_OK;
}

static void clear(cm_call *call, cm_buffer *first, cm_buffer *second)
{
    call->buffers[0] = first;
    call->buffers[1] = second;
    call->buffers[2] = call->buffers[3] = NULL;
    call->locked_count = 0;
}

cm_status cm_call_begin(cm_call *call, cm_buffer *buffer, cm_region region, const cm_stream *stream)
{
    clear(call, buffer, NULL);
    return begin(call, 1, (const cm_region *[]){&region}, stream);
}

cm_status cm_call_begin_pair(cm_call *call, cm_buffer *target, cm_region target_region,
                             cm_buffer *source, cm_region source_region, const cm_stream *stream)
{
    clear(call, target, source);
    return begin(call, 2, (const cm_region *[]){&target_region, &source_region}, stream);
}

cm_status cm_call_end(cm_call *call, cm_status status, const char *function)
{
    cm_unlock_all(call->locked, call->locked_count);
    if (status != CM_OK)
        cm_publish_error(function, call->buffers[0] ? cm_name_of(call->buffers[0]) : "",
                         cm_name_of(call->buffers[1]));
    return status;
}

cm_status cm_indices_prepare(cm_part *part, const cm_queue *queue)
{
    cm_storage *storage = part->list_storage;
    if (!storage)
        return CM_OK;
    cm_grid bytes = cm_grid_of(part->list_span);
    CM_TRY(cm_opens_allow_call(storage, CM_DEVICE, &bytes, false));
    CM_TRY(cm_prepare(storage, CM_DEVICE, part->list_span, CM_PARTS_OF_A_CALL));

    cm_index_list *list = &part->shape.list;
    list->indices = cm_side_block(storage, CM_DEVICE)->place.mapped + part->list_span.start;
    list->device = storage->device;
    if ((uintptr_t)list->indices % list->size)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is not aligned to %d bytes", list->size);
    return cm_skipped_attach(part->storage, list, queue);
}

cm_status cm_indices_refresh(const cm_part *part, const cm_queue *queue)
{
    return part->list_storage ? cm_refresh(part->list_storage, CM_DEVICE, part->list_span, queue)
                              : CM_OK;
}
