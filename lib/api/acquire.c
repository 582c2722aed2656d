/* Opening accesses, which are claims that stay open. */
#include "base/heap.h"
#include "coherence/claims.h"
#include "coherence/ensure.h"
#include "coherence/idle.h"
#include "geometry/region.h"
#include "memory/withheld.h"
#include "transfer/devices.h"

#include <stdlib.h>

enum {
    REQUESTS_ON_STACK = 64
};

static cm_status require_intent(cm_intent intent, cm_side side)
{
    if (intent >= CM_READ && intent <= CM_READ_WRITE)
        return CM_OK;
    if (intent != CM_SNAPSHOT)
        return cm_fail(CM_ERROR_INVALID, "intent %d is unknown", (int)intent);
    return side == CM_HOST ? CM_OK : cm_fail(CM_ERROR_INVALID, "CM_SNAPSHOT is for the host");
}

static cm_status resolve_shape(const cm_region *region, cm_span window, cm_claim *claim)
{
    cm_shape shape;
    CM_TRY(cm_region_resolve(region, window, &shape));
    claim->bytes = cm_shape_footprint(&shape);
    claim->origin = shape.grid.offset;
    claim->bounds = shape.bounds;
    claim->is_listed = shape.list.size;
    claim->fetches |= !cm_shape_is_dense(&shape);
    if (claim->side == CM_HOST)
        return cm_require_contiguous(&shape);
    return claim->writes ? cm_require_writable(&shape) : CM_OK;
}

static cm_status describe(cm_claim *claim, const cm_buffer *buffer, const cm_region *region,
                          cm_intent intent, cm_side side)
{
    CM_TRY(require_intent(intent, side));
    cm_storage *storage = claim->storage = buffer->root->storage;
    claim->side = (uint8_t)side;
    claim->intent =
        (uint8_t)(intent == CM_SNAPSHOT && cm_is_single_copy(storage) ? CM_READ : intent);
    claim->outcome = cm_intent_writes(intent) ? CM_BECOMES_NEWER : CM_STAYS;
    claim->writes = cm_intent_writes(intent);
    claim->fetches = intent != CM_OVERWRITE;
    claim->mirrors = claim->exclusive = claim->is_listed = false;
    claim->reads = claim->keeps_unwritten = claim->only_declares = false;
    claim->boxes = NULL;

    cm_span window = cm_window(buffer, storage), bounds;
    if (!cm_region_is_plain(region, window, &bounds))
        return resolve_shape(region, window, claim);
    claim->bytes = cm_grid_of(bounds);
    claim->bounds = bounds;
    claim->origin = bounds.start;
    return CM_OK;
}

static cm_access access_for(const cm_claim *claim, cm_side side)
{
    return (cm_access){cm_side_address(claim->storage, side) + claim->origin,
                       claim->bounds.end - claim->origin,
                       {(uintptr_t)claim->storage,
                        atomic_load_explicit(&claim->open->ticket, memory_order_relaxed)}};
}

static cm_status acquire_host(cm_claims *set, cm_claim *claim, cm_access *out)
{
    if (!claim->storage->host_block && claim->bounds.start == claim->bounds.end) { /* pin nothing */
        *out = (cm_access){.data = cm_no_bytes()};
        return CM_OK;
    }
    CM_TRY(cm_claims_admit(set, claim));
    if (set->needs || claim->storage->list_error)
        CM_TRY(cm_claims_make_ready(set));
    *out = access_for(claim, CM_HOST);
    return CM_OK;
}

static inline cm_storage *storage_of(const void *buffer, size_t unused)
{
    (void)unused;
    return ((const cm_buffer *)buffer)->root->storage;
}

__attribute__((noinline)) static cm_status
claim_on_host(const cm_buffer *buffer, const cm_region *range, cm_intent intent, cm_access *out)
{
    CM_TRY(cm_require_buffer(buffer));
    CM_TRY(cm_require(out));
    cm_status status;
    cm_claims set;
    cm_claim claim;
    cm_storage *locked;
    cm_claims_init(&set, &claim, &locked);
    do {
        cm_claims_lock(&set, storage_of, buffer, 1);
        status = describe(&claim, buffer, range, intent, CM_HOST);
        if (status == CM_OK)
            status = acquire_host(&set, &claim, out);
    } while (cm_claims_end(&set, &status));
    return status;
}

cm_status cm_buffer_acquire_host(cm_buffer *buffer, cm_region range, cm_intent intent,
                                 cm_access *out)
{
    if (cm_idle_acquire_host(buffer, &range, intent, out))
        return CM_OK;
    return cm_blame(claim_on_host(buffer, &range, intent, out), __func__, cm_name_of(buffer));
}

/* Managed and pool memory is granted to devices in ways that the library cannot see. */
static cm_status require_reach(const cm_storage *storage, const cm_queue *queue)
{
    const cm_block *block = storage->device_block;
    if (storage->device == queue->device || cm_is_single_copy(storage) ||
        (block && block->place.unshared) || cm_devices_are_peers(queue->device, storage->device))
        return CM_OK;
    return cm_fail(CM_ERROR_INVALID,
                   "the stream is on device %d, which cannot reach the buffer on device %d",
                   queue->device, storage->device);
}

static cm_status open_all(cm_claims *set, const cm_request *requests, size_t count, cm_access *out)
{
    cm_claim *claims = set->items;
    for (size_t i = 0; i < count; i++) {
        const cm_request *request = &requests[i];
        cm_status status =
            describe(&claims[i], request->buffer, &request->region, request->intent, CM_DEVICE);
        if (status == CM_OK)
            status = require_reach(claims[i].storage, set->queue);
        if (status != CM_OK || (status = cm_claims_admit(set, &claims[i])) != CM_OK) {
            set->culprit = i;
            return status;
        }
    }
    if (set->needs)
        CM_TRY(cm_claims_make_ready(set));
    for (size_t i = 0; i < count; i++)
        out[i] = access_for(&claims[i], CM_DEVICE);
    return CM_OK;
}

static cm_status lease_to_graph(cm_storage *storage, cm_stream capturing)
{
    cm_block *block = cm_side_block(storage, CM_DEVICE);
    if (!block)
        return cm_fail(CM_ERROR_CAPTURE, "the device side cannot be made during a capture");
    if (block->kind == CM_BLOCK_WRAPPED) /* it goes back to its owner when the buffer ends */
        return CM_OK;
    cm_lease *lease = cm_lease_take(block);
    if (!lease)
        return CM_ERROR_HOST_MEMORY;
    storage->provisional = false;
    cm_status status =
        cm_backend->hold_for_graph(capturing, storage->device, cm_lease_return, lease);
    if (status != CM_OK)
        cm_lease_return(lease);
    return status == CM_ERROR_CAPTURE ? CM_OK : status; /* a spoilt capture gives no graph */
}

/* A graph may outlive the buffer, and then nothing orders it behind the work of the memory's last
 * owner, or behind a spill. */
static bool needs_quiet_memory(const cm_storage *storage)
{
    cm_block *block = storage->device_block;
    if (!block)
        return storage->has_spilled;
    return storage->provisional ||
           (storage->forecast && !cm_is_leased(block) && !cm_uses_prune(&block->uses));
}

/* Outside the capture. The lease then keeps that memory while the call starts again. */
static cm_status lease_quiet_memory(cm_claims *set, cm_storage *storage, cm_stream capturing)
{
    set->queue = NULL;
    set->items[0] = (cm_claim){.storage = storage, .side = CM_EITHER_SIDE, .exclusive = true};
    CM_TRY(cm_claims_admit(set, set->items));
    CM_TRY(cm_claims_reserve(set));
    CM_TRY(cm_side_ensure(storage, CM_DEVICE, NULL));
    CM_TRY(cm_waiter_await(NULL, storage, &storage->device_block->uses, &cm_all_bytes, true));
    CM_TRY(lease_to_graph(storage, capturing));
    return cm_is_leased(storage->device_block)
               ? CM_AGAIN
               : cm_fail(CM_ERROR_CAPTURE, "the capture has failed");
}

/* A graph keeps only the memory. The acquire around its launch does the rest. */
static cm_status point_to_all(cm_claims *set, const cm_request *requests, size_t count,
                              cm_stream capturing, cm_access *out)
{
    for (size_t i = 0; i < count; i++) {
        const cm_request *request = &requests[set->culprit = i];
        CM_TRY(describe(&set->items[i], request->buffer, &request->region, request->intent,
                        CM_DEVICE));
        cm_storage *storage = set->items[i].storage;
        CM_TRY(needs_quiet_memory(storage) ? lease_quiet_memory(set, storage, capturing)
                                           : lease_to_graph(storage, capturing));
    }
    for (size_t i = 0; i < count; i++) {
        const cm_claim *claim = &set->items[i];
        out[i] = (cm_access){.data = cm_side_address(claim->storage, CM_DEVICE) + claim->origin,
                             .size = claim->bounds.end - claim->origin};
    }
    return CM_OK;
}

static inline cm_storage *storage_of_request(const void *requests, size_t i)
{
    return ((const cm_request *)requests)[i].buffer->root->storage;
}

/* The list is the kernel's to read, and so is not claimed. */
static cm_status require_whole_list(const cm_region *region)
{
    const cm_buffer *indices = region->index_buffer;
    if (!indices || region->kind != CM_REGION_INDEXED || region->width == 0 ||
        (region->index_size != 4 && region->index_size != 8))
        return CM_OK;
    CM_TRY(cm_require_index_buffer(indices));
    cm_storage *storage = cm_lock(indices);
    cm_status status = cm_require_indices(indices, storage, region->rows, region->index_size);
    cm_unlock(storage);
    return status;
}

static cm_status acquire_with(cm_claims *set, const cm_request *requests, size_t count,
                              cm_stream stream, cm_queue *queue, cm_access *out)
{
    for (size_t i = 0; i < count; i++) {
        CM_TRY(cm_require_buffer(requests[set->culprit = i].buffer));
        CM_TRY(require_whole_list(&requests[i].region));
    }
    set->culprit = 0;
    CM_TRY(cm_require(out));
    cm_status status;
    do {
        cm_claims_lock(set, storage_of_request, requests, count);
        int device = storage_of_request(requests, 0)->device;
        set->queue = queue;
        status = queue->id && queue->device == device && !queue->capturing
                     ? CM_OK
                     : cm_backend->identify(stream, device, queue);
        if (status == CM_OK)
            status = open_all(set, requests, count, out);
        else if (queue->capturing) /* not the legacy stream during another's capture */
            status = point_to_all(set, requests, count, stream, out);
    } while (cm_claims_end(set, &status));
    return status;
}

/* The claims of a call with many requests would not fit on a small stack. */
typedef struct room {
    cm_claim claims[CM_MAX_REQUESTS];
    cm_storage *locked[CM_MAX_REQUESTS];
} room;

static cm_status acquire_many(cm_claims *set, const cm_request *requests, size_t count,
                              cm_stream stream, cm_queue *queue, cm_access *out)
{
    static room shared;
    static atomic_bool is_taken;
    room *taken = atomic_exchange(&is_taken, true) ? cm_reallocate(NULL, sizeof *taken) : &shared;
    set->culprit = 0;
    if (!taken)
        return CM_ERROR_HOST_MEMORY;
    cm_claims_init(set, taken->claims, taken->locked);
    cm_status status = acquire_with(set, requests, count, stream, queue, out);
    if (taken == &shared)
        is_taken = false;
    else
        free(taken);
    return status;
}

__attribute__((noinline)) static cm_status claim_all(const cm_request *requests, size_t count,
                                                     cm_stream stream, cm_queue *queue,
                                                     cm_access *out, const char *function)
{
    cm_claims set;
    cm_status status;
    if (count <= REQUESTS_ON_STACK) {
        cm_claim claims[count];
        cm_storage *locked[count];
        cm_claims_init(&set, claims, locked);
        status = acquire_with(&set, requests, count, stream, queue, out);
    } else {
        status = acquire_many(&set, requests, count, stream, queue, out);
    }
    if (status == CM_OK)
        return CM_OK;
    if (count > 1)
        cm_note_subject("requests[%zu]", set.culprit);
    return cm_blame(status, function, cm_name_of(requests[set.culprit].buffer));
}

static inline cm_status acquire_all(const cm_request *requests, size_t count, cm_stream stream,
                                    cm_access *out, const char *function)
{
    cm_queue queue;
    return cm_idle_acquire(requests, count, stream, &queue, out)
               ? CM_OK
               : claim_all(requests, count, stream, &queue, out, function);
}

cm_status cm_buffer_acquire_device(cm_buffer *buffer, cm_region region, cm_intent intent,
                                   cm_stream stream, cm_access *out)
{
    return acquire_all(&(cm_request){buffer, intent, region}, 1, stream, out, __func__);
}

cm_status cm_acquire_all(const cm_request *requests, size_t count, cm_stream stream, cm_access *out)
{
    if (count == 0)
        return CM_OK;
    cm_status status = cm_first_failure(cm_require_count(count), cm_require(requests));
    return status == CM_OK ? acquire_all(requests, count, stream, out, __func__)
                           : cm_blame(status, __func__, NULL);
}
