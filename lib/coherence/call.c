#include "coherence/call.h"

#include "coherence/aliasing.h"
#include "geometry/region.h"
#include "memory/cache.h"
#include "storage/skipped.h"

#include <stdlib.h>

static cm_status resolve_list(cm_part *part, const cm_buffer *indices)
{
    cm_storage *storage = indices->root->storage;
    cm_span window = cm_window(indices, storage);
    const cm_index_list *list = &part->shape.list;
    size_t rows = part->shape.grid.rows;
    CM_TRY(cm_require_indices(indices, storage, rows, list->size));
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
    call->list_copies[0] = call->list_copies[1] = NULL;
    call->device_list_copies[0] = call->device_list_copies[1] = NULL;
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
        CM_TRY(cm_require_buffer(call->buffers[i]));
        CM_TRY(cm_require_index_buffer(call->buffers[2 + i]));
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

static void drop_list_copies(cm_call *call, size_t i)
{
    cm_block *block = call->device_list_copies[i];
    if (block)
        call->status = cm_first_failure(call->status,
                                        cm_uses_record(&block->uses, &cm_all_bytes, &call->queue));
    cm_cache_give(block);
    free(call->list_copies[i]);
    call->list_copies[i] = call->device_list_copies[i] = NULL;
}

bool cm_call_attempt(cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++)
        if (call->list_copies[i] || call->device_list_copies[i])
            drop_list_copies(call, i);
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

cm_status cm_call_end_after_wait(cm_call *call, const char *function)
{
    if (call->status == CM_OK) {
        cm_storage *storage = cm_lock(call->buffers[0]);
        call->status = cm_list_error_take(storage);
        cm_unlock(storage);
    }
    return cm_call_end(call, function);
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
    cm_status status = cm_call_claim(call, &list, (cm_claim){.side = CM_DEVICE, .fetches = true});
    if (status != CM_OK)
        cm_note_subject("index buffer");
    return status;
}

cm_status cm_call_claim_storages(cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++)
        CM_TRY(cm_call_claim(call, &call->parts[i],
                             (cm_claim){.side = CM_EITHER_SIDE, .exclusive = true}));
    return cm_claims_reserve(&call->claims);
}

cm_status cm_part_point_to_list(cm_part *part, cm_storage *written, const cm_queue *queue)
{
    cm_index_list *list = &part->shape.list;
    list->indices = cm_side_address(part->list_storage, CM_DEVICE) + part->list_span.start;
    list->device = part->list_storage->device;
    if ((uintptr_t)list->indices % list->size)
        return cm_fail(CM_ERROR_INVALID, "the index buffer is not aligned to %d bytes", list->size);
    CM_TRY(cm_list_error_attach(written, list, queue));
    part->list_error = written->list_error;
    return cm_skipped_attach(part->storage, list, queue);
}

static bool lies_in_claims(const cm_call *call, cm_span addresses)
{
    for (const cm_claim *claim = call->items; claim < call->items + call->claims.count; claim++)
        if (cm_storage_aliases(claim->storage, CM_EITHER_SIDE, claim->bounds, addresses))
            return true;
    return false;
}

/* Another buffer may wrap the same memory. */
static bool writes_over_list(const cm_call *call, const cm_part *part)
{
    for (const cm_claim *claim = call->items; claim < call->items + call->claims.count; claim++)
        if ((claim->writes || claim->mirrors || claim->fetches) &&
            claim->storage != part->list_storage &&
            cm_storage_aliases(part->list_storage, CM_EITHER_SIDE, part->list_span,
                               cm_claim_addresses(claim)))
            return true;
    return false;
}

static cm_status reserve_list(cm_call *call, size_t i)
{
    cm_part *part = &call->parts[i];
    CM_TRY(cm_part_point_to_list(part, call->parts[0].storage, &call->queue));
    if (!writes_over_list(call, part))
        return CM_OK;
    cm_block **copy = &call->device_list_copies[i];
    CM_TRY(cm_cache_take(CM_BLOCK_DEVICE, part->storage->device, cm_span_size(part->list_span),
                         &call->queue, copy));
    return cm_uses_order(&(*copy)->uses, &cm_all_bytes, true, &call->queue);
}

cm_status cm_call_reserve(cm_call *call)
{
    CM_TRY(cm_claims_reserve(&call->claims));
    for (size_t i = 0; i < call->part_count; i++) {
        cm_part *part = &call->parts[i];
        if (part->list_storage)
            CM_TRY(reserve_list(call, i));
        else if (part->shape.list.size &&
                 lies_in_claims(call, cm_host_list_addresses(&part->shape)))
            CM_TRY(cm_host_list_copy(&part->shape, &call->list_copies[i]));
    }
    return CM_OK;
}

static cm_status copy_device_lists(cm_call *call)
{
    for (size_t i = 0; i < call->part_count; i++) {
        cm_block *copy = call->device_list_copies[i];
        cm_part *part = &call->parts[i];
        if (!copy || part->shape.list.indices == copy->place.mapped)
            continue;
        CM_TRY(cm_validity_refresh(part->list_storage, CM_DEVICE, part->list_span, &call->queue,
                                   &call->claims.waiter));
        cm_part list = {.storage = part->list_storage, .shape = cm_shape_of(part->list_span)};
        cm_endpoint target = cm_block_endpoint(copy, list.shape.size),
                    source = cm_side_endpoint(&list, CM_DEVICE);
        CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .queue = &call->queue, .uncounted = true}));
        part->shape.list.indices = copy->place.mapped;
    }
    return CM_OK;
}

cm_status cm_call_fetch(cm_call *call)
{
    CM_TRY(copy_device_lists(call));
    return cm_claims_fetch(&call->claims);
}

cm_status cm_call_fetch_reads(cm_call *call)
{
    CM_TRY(copy_device_lists(call));
    return cm_claims_fetch_reads(&call->claims);
}
