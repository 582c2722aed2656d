/* Opening accesses: validate, lock, reserve, order, move, record. */
#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/validity.h"
#include "geometry/region.h"
#include "storage/locks.h"
#include "storage/opens.h"
#include "storage/sides.h"

enum {
    PREFETCHED_BYTES = 512
};

static cm_status require_intent(cm_intent intent, cm_side side)
{
    if (intent == CM_SNAPSHOT && side == CM_DEVICE)
        return cm_fail(CM_ERROR_INVALID, "CM_SNAPSHOT is for the host");
    if (intent != CM_SNAPSHOT && (intent < CM_READ || intent > CM_READ_WRITE))
        return cm_fail(CM_ERROR_INVALID, "intent %d is unknown", (int)intent);
    return CM_OK;
}

/* Opens the access that `open` describes, unless it conflicts with another. */
static inline cm_status admit(cm_storage *storage, cm_open *open)
{
    if (storage->open_count > 0)
        CM_TRY(cm_opens_allow_access(storage, open));
    if (cm_checking())
        CM_TRY(cm_check_access(storage, open));
    open->original = NULL;
    open->ticket = ++storage->last_ticket;
    storage->open_count++;
    return CM_OK;
}

/* The last step, which cannot fail. */
static inline void start(cm_storage *storage, cm_open *open, cm_span bounds)
{
    if (cm_intent_writes(open->intent))
        cm_mark_written(storage, open->side, bounds);
    if (cm_checking())
        cm_check_access_began(storage, open);
}

/* A small access is likely a cache miss, which can pass while the records are kept. */
static inline void prefetch(const char *shadow, cm_span span)
{
    if (cm_span_size(span) > PREFETCHED_BYTES)
        return;
    for (size_t offset = span.start; offset < span.end; offset += CM_CACHE_LINE)
        __builtin_prefetch(shadow + offset, 1);
}

static cm_status acquire_host(cm_storage *storage, cm_span window, const cm_region *range,
                              cm_intent intent, cm_access *out)
{
    cm_span span;
    cm_open *open;
    CM_TRY(cm_require(out));
    CM_TRY(require_intent(intent, CM_HOST));
    if (!cm_region_is_plain(range, window, &span)) {
        cm_shape shape;
        CM_TRY(cm_region_resolve(range, window, &shape));
        CM_TRY(cm_require_contiguous(&shape));
        span = shape.bounds;
    }
    if (cm_side_block(storage, CM_HOST)) {
        prefetch(cm_side_address(storage, CM_HOST), span);
    } else if (span.start == span.end) { /* no reason to pin a shadow */
        *out = (cm_access){.data = cm_no_bytes()};
        return CM_OK;
    }
    CM_TRY(cm_opens_next(storage, &open));
    open->bytes = cm_grid_of(span);
    open->side = CM_HOST;
    open->intent = intent == CM_SNAPSHOT && cm_is_single_copy(storage) ? CM_READ : intent;
    CM_TRY(admit(storage, open));

    cm_status status = cm_prepare(storage, CM_HOST, span, 1);
    if (status == CM_OK && intent != CM_OVERWRITE && cm_is_stale(storage, CM_HOST, span))
        status = cm_refresh(storage, CM_HOST, span, NULL);
    if (status == CM_OK && cm_side_block(storage, CM_HOST)->uses.count > 0)
        status = cm_side_await(storage, CM_HOST, &open->bytes, cm_intent_writes(intent));
    if (status != CM_OK) {
        storage->open_count--;
        return status;
    }
    start(storage, open, span);
    *out = (cm_access){cm_side_address(storage, CM_HOST) + span.start,
                       cm_span_size(span),
                       {(uintptr_t)storage, open->ticket}};
    return CM_OK;
}

cm_status cm_buffer_acquire_host(cm_buffer *buffer, cm_region range, cm_intent intent,
                                 cm_access *out)
{
    cm_status status = cm_require_buffer(buffer);
    if (status == CM_OK) {
        cm_storage *storage = cm_lock(buffer);
        status = acquire_host(storage, cm_window(buffer, storage), &range, intent, out);
        cm_unlock(storage);
    }
    return status == CM_OK ? CM_OK : cm_blame(status, __func__, cm_name_of(buffer));
}

/* One request of a device acquire. */
typedef struct claim {
    cm_storage *storage;
    size_t origin; /* where the caller's pointer will point */
    cm_span bounds;
    uint32_t open; /* which of the storage's */
    bool fetches;
} claim;

typedef struct acquisition {
    const cm_request *requests;
    claim *claims;
    size_t count;
    size_t culprit; /* the request being worked on */
    cm_queue queue;
} acquisition;

static inline cm_status resolve(const cm_request *request, claim *claim, cm_grid *bytes)
{
    cm_storage *storage = request->buffer->root->storage;
    cm_span window = cm_window(request->buffer, storage);
    CM_TRY(require_intent(request->intent, CM_DEVICE));
    claim->storage = storage;
    claim->open = storage->open_count;
    claim->fetches = request->intent != CM_OVERWRITE;
    if (cm_region_is_plain(&request->region, window, &claim->bounds)) {
        *bytes = cm_grid_of(claim->bounds);
        claim->origin = claim->bounds.start;
        return CM_OK;
    }

    cm_shape shape;
    CM_TRY(cm_region_resolve(&request->region, window, &shape));
    *bytes = cm_shape_footprint(&shape);
    claim->origin = shape.grid.offset;
    claim->bounds = shape.bounds;
    claim->fetches |= !cm_shape_is_dense(&shape);
    return cm_intent_writes(request->intent) ? cm_require_writable(&shape) : CM_OK;
}

static cm_status admit_request(acquisition *all, size_t i)
{
    claim *claim = &all->claims[i];
    cm_open *open;
    CM_TRY(cm_opens_next(all->requests[i].buffer->root->storage, &open));
    CM_TRY(resolve(&all->requests[i], claim, &open->bytes));
    open->queue = all->queue;
    open->side = CM_DEVICE;
    open->intent = all->requests[i].intent;
    return admit(claim->storage, open);
}

static cm_status bring_up_to_date(const claim *claim, const cm_queue *queue)
{
    cm_storage *storage = claim->storage;
    const cm_open *open = &storage->opens[claim->open];
    if (claim->fetches && cm_is_stale(storage, CM_DEVICE, claim->bounds))
        CM_TRY(cm_refresh(storage, CM_DEVICE, claim->bounds, queue));
    return cm_uses_order(&cm_side_block(storage, CM_DEVICE)->uses, &open->bytes,
                         cm_intent_writes(open->intent), queue);
}

static cm_access access_for(const claim *claim)
{
    return (cm_access){.data = cm_side_address(claim->storage, CM_DEVICE) + claim->origin,
                       .size = claim->bounds.end - claim->origin};
}

static cm_status open_all(acquisition *all, size_t most_per_storage, cm_access *out)
{
    cm_status status = CM_OK;
    size_t admitted = 0;
    while (admitted < all->count && (status = admit_request(all, all->culprit = admitted)) == CM_OK)
        admitted++;
    for (size_t i = 0; i < admitted && status == CM_OK; i++) {
        const claim *claim = &all->claims[all->culprit = i];
        status = cm_prepare(claim->storage, CM_DEVICE, claim->bounds, most_per_storage);
    }
    for (size_t i = 0; i < admitted && status == CM_OK; i++)
        status = bring_up_to_date(&all->claims[all->culprit = i], &all->queue);

    for (size_t i = 0; i < admitted; i++) {
        const claim *claim = &all->claims[i];
        if (status != CM_OK) {
            claim->storage->open_count--;
            continue;
        }
        cm_open *open = &claim->storage->opens[claim->open];
        start(claim->storage, open, claim->bounds);
        out[i] = access_for(claim);
        out[i].private_[0] = (uintptr_t)claim->storage;
        out[i].private_[1] = open->ticket;
    }
    return status;
}

/* A graph keeps only the pointers. The acquire around its launch does the rest. */
static cm_status point_to_all(acquisition *all, cm_access *out)
{
    for (size_t i = 0; i < all->count; i++) {
        cm_grid unused;
        CM_TRY(resolve(&all->requests[all->culprit = i], &all->claims[i], &unused));
        if (!cm_side_block(all->claims[i].storage, CM_DEVICE))
            return cm_fail(CM_ERROR_CAPTURE, "the device side cannot be made during a capture");
    }
    for (size_t i = 0; i < all->count; i++)
        out[i] = access_for(&all->claims[i]);
    return CM_OK;
}

static cm_status blame(cm_status status, const char *function, const cm_request *requests,
                       size_t count, size_t culprit)
{
    if (status != CM_OK && count > 1)
        cm_note_subject("requests[%zu]", culprit);
    return cm_blame(status, function, cm_name_of(requests[culprit].buffer));
}

/* cm_require_count() bounds the arrays here. */
static cm_status acquire_all(const cm_request *requests, size_t count, cm_stream stream,
                             cm_access *out, const char *function)
{
    cm_buffer *buffers[count];
    for (size_t i = 0; i < count; i++) {
        buffers[i] = requests[i].buffer;
        cm_status status = cm_first_failure(cm_require_buffer(buffers[i]), cm_require(out));
        if (status != CM_OK)
            return blame(status, function, requests, count, i);
    }
    cm_storage *locked[count];
    size_t storages = cm_lock_buffers(buffers, count, locked);

    claim claims[count];
    acquisition all = {.requests = requests, .claims = claims, .count = count};
    cm_status status = cm_backend->identify(stream, buffers[0]->root->storage->device, &all.queue);
    if (status == CM_OK)
        status = open_all(&all, count - storages + 1, out);
    else if (all.queue.capturing) /* not the legacy stream during another's capture */
        status = point_to_all(&all, out);
    cm_unlock_all(locked, storages);
    return blame(status, function, requests, count, all.culprit);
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
