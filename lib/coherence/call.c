#include "coherence/call.h"

#include "geometry/region.h"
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

cm_status cm_part_resolve(cm_part *part, const cm_buffer *buffer, const cm_region *region)
{
    part->storage = buffer->root->storage;
    part->list_storage = NULL;
    CM_TRY(cm_region_resolve(region, cm_window(buffer, part->storage), &part->shape));
    const cm_buffer *indices = region->index_buffer;
    return indices && part->shape.size > 0 ? resolve_list(part, indices) : CM_OK;
}

void cm_call_init(cm_call *call, cm_buffer *buffer, const cm_region *region,
                  const cm_stream *stream)
{
    call->part_count = 0;
    call->has_begun = false;
    call->stream = stream;
    call->buffers[1] = call->buffers[2] = call->buffers[3] = NULL;
    cm_claims_init(&call->claims, call->items, call->locked);
    cm_call_add_source(call, buffer, region);
}

void cm_call_add_source(cm_call *call, cm_buffer *source, const cm_region *region)
{
    static const cm_region all;
    size_t i = call->part_count++;
    call->buffers[i] = source;
    call->regions[i] = region ? region : &all;
    if (call->regions[i]->kind == CM_REGION_INDEXED)
        call->buffers[2 + i] = call->regions[i]->index_buffer;
}

static cm_status require_buffers(const cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++) {
        const cm_buffer *indices = call->buffers[2 + i];
        CM_TRY(cm_require_buffer(call->buffers[i]));
        if (indices && cm_require_buffer(indices) != CM_OK)
            return cm_fail(CM_ERROR_CHECK, "the index buffer %s was already freed",
                           cm_quote(cm_name_of(indices)).text);
    }
    return CM_OK;
}

static cm_storage *storage_at(const void *buffers, size_t i)
{
    const cm_buffer *buffer = ((cm_buffer *const *)buffers)[i];
    return buffer ? buffer->root->storage : NULL;
}

static cm_status begin(cm_call *call)
{
    cm_claims_lock(&call->claims, storage_at, call->buffers, CM_BUFFERS_OF_A_CALL);
    for (size_t i = 0; i < call->part_count; i++) {
        cm_status status = cm_part_resolve(&call->parts[i], call->buffers[i], call->regions[i]);
        if (status != CM_OK && call->part_count > 1)
            cm_note_subject(i == 0 ? "target" : "source");
        CM_TRY(status);
    }
    if (!call->stream)
        return CM_OK;
    call->claims.queue = &call->queue;
    return cm_backend->identify(*call->stream, call->parts[0].storage->device, &call->queue);
}

bool cm_call_attempt(cm_call *call)
{
    if (call->has_begun ? !cm_claims_end(&call->claims, &call->status)
                        : (call->status = require_buffers(call)) != CM_OK)
        return false;
    call->has_begun = true;
    call->status = begin(call);
    return call->status == CM_OK || cm_claims_end(&call->claims, &call->status);
}

cm_status cm_call_end(const cm_call *call, const char *function)
{
    if (call->status != CM_OK)
        cm_publish_error(function, call->buffers[0] ? cm_name_of(call->buffers[0]) : "",
                         cm_name_of(call->buffers[1]));
    return call->status;
}

cm_status cm_call_claim(cm_call *call, const cm_part *part, cm_claim how)
{
    cm_claim *claim = cm_claims_next(&call->claims);
    *claim = how;
    claim->storage = part->storage;
    claim->bytes = cm_shape_footprint(&part->shape);
    claim->bounds = part->shape.bounds;
    claim->is_listed = part->shape.list.size;
    return cm_claims_admit(&call->claims, claim);
}

cm_status cm_call_claim_list(cm_call *call, const cm_part *part)
{
    if (!part->list_storage)
        return CM_OK;
    cm_part list = {.storage = part->list_storage, .shape = cm_shape_of(part->list_span)};
    return cm_call_claim(call, &list, (cm_claim){.side = CM_DEVICE, .fetches = true});
}

cm_status cm_call_claim_storages(cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++)
        CM_TRY(cm_call_claim(call, &call->parts[i],
                             (cm_claim){.side = CM_EITHER_SIDE, .exclusive = true}));
    return cm_claims_reserve(&call->claims);
}

cm_status cm_part_point_to_list(cm_part *part, const cm_queue *queue)
{
    cm_index_list *list = &part->shape.list;
    list->indices = cm_side_address(part->list_storage, CM_DEVICE) + part->list_span.start;
    list->device = part->list_storage->device;
    if ((uintptr_t)list->indices % list->size)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is not aligned to %d bytes", list->size);
    return cm_skipped_attach(part->storage, list, queue);
}

cm_status cm_call_reserve(cm_call *call)
{
    CM_TRY(cm_claims_reserve(&call->claims));
    for (cm_part *part = call->parts; part < call->parts + call->part_count; part++)
        if (part->list_storage)
            CM_TRY(cm_part_point_to_list(part, &call->queue));
    return CM_OK;
}
