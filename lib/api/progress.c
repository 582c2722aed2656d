/* Starting transfers early, and asking how far things have come. */
#include "coherence/call.h"
#include "geometry/region.h"
#include "memory/cache.h"

static cm_status prefetch(cm_call *call, cm_side side)
{
    const cm_part *part = call->parts;
    CM_TRY(cm_require_side(side));
    CM_TRY(cm_require_contiguous(&part->shape));
    if (part->shape.size == 0)
        return CM_OK;
    CM_TRY(cm_call_claim(call, part,
                         (cm_claim){.side = side, .fetches = true, .keeps_unwritten = true}));
    CM_TRY(cm_claims_reserve(&call->claims));
    return cm_claims_fetch(&call->claims);
}

cm_status cm_buffer_prefetch(cm_buffer *buffer, cm_region range, cm_side side, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, &range, &stream);
    while (cm_call_attempt(&call))
        call.status = prefetch(&call, side);
    return cm_call_end(&call, __func__);
}

/* The device's uses come first: they tend to be the later ones, which settle the rest. */
static cm_status wait_for(cm_call *call)
{
    const cm_part *part = call->parts;
    cm_waiter *waiter = &call->claims.waiter;
    cm_claims_allow_pauses(&call->claims);
    cm_grid bytes = cm_shape_footprint(&part->shape);
    CM_TRY(cm_waiter_await_at_end(waiter, part->storage, CM_DEVICE, &bytes, true));
    return cm_waiter_await_at_end(waiter, part->storage, CM_HOST, &bytes, true);
}

/* CUDA keeps some 600 bytes for each event, and the next use may be far off. */
static void return_events(const cm_buffer *buffer)
{
    cm_storage *storage = cm_lock(buffer);
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        if (cm_own_block(storage, side))
            cm_uses_prune(&cm_own_block(storage, side)->uses);
    cm_unlock(storage);
}

cm_status cm_buffer_wait(cm_buffer *buffer, cm_region region)
{
    cm_call call;
    cm_call_init(&call, buffer, &region, NULL);
    while (cm_call_attempt(&call))
        call.status = wait_for(&call);
    if (call.status == CM_OK)
        return_events(buffer);
    return cm_cache_tidy_after(cm_call_end_after_wait(&call, __func__));
}

/* Polling may run the simulated device, so the fences are asked about with no lock held. */
static cm_status collect(const cm_part *part, cm_awaited *awaited, bool *has_all)
{
    cm_grid bytes = cm_shape_footprint(&part->shape);
    for (cm_side side = CM_DEVICE; side >= CM_HOST; side--) {
        cm_block *block = cm_used_block(part->storage, side);
        *has_all &= !block || cm_uses_collect(&block->uses, &bytes, true, awaited);
    }
    return CM_OK;
}

cm_status cm_buffer_test(cm_buffer *buffer, cm_region region, bool *done)
{
    cm_call call;
    cm_awaited awaited;
    bool finished = true;
    cm_awaited_init(&awaited);
    cm_call_init(&call, buffer, &region, NULL);
    while (cm_call_attempt(&call))
        call.status = done ? collect(call.parts, &awaited, &finished) : cm_require(done);
    call.status = cm_first_failure(call.status, cm_awaited_poll(&awaited, &finished));
    if (call.status == CM_OK && done)
        *done = finished;
    return cm_call_end(&call, __func__);
}

static cm_status state_of(const cm_part *part, cm_state *out)
{
    const cm_storage *storage = part->storage;
    CM_TRY(cm_require(out));
    CM_TRY(cm_require_contiguous(&part->shape));
    cm_states present = cm_ranges_find(&storage->ranges, part->shape.bounds, CM_ANY_STATE);
    bool host_newer = present & cm_stale_on(storage, CM_DEVICE);
    bool device_newer = present & cm_stale_on(storage, CM_HOST);
    if (host_newer)
        *out = device_newer ? CM_STATE_MIXED : CM_STATE_HOST_NEWER;
    else if (device_newer)
        *out = CM_STATE_DEVICE_NEWER;
    else
        *out = present & cm_current_on(storage, CM_HOST) ? CM_STATE_SYNCED : CM_STATE_UNWRITTEN;
    return CM_OK;
}

cm_status cm_buffer_state(const cm_buffer *buffer, cm_region range, cm_state *out)
{
    cm_call call;
    cm_call_init(&call, (cm_buffer *)buffer, &range, NULL);
    while (cm_call_attempt(&call))
        call.status = state_of(call.parts, out);
    return cm_call_end(&call, __func__);
}
