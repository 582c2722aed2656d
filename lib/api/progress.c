/* Starting transfers early, and asking how far things have come. */
#include "coherence/call.h"
#include "coherence/ensure.h"
#include "coherence/validity.h"
#include "geometry/region.h"
#include "storage/opens.h"
#include "storage/sides.h"

static cm_status prefetch(const cm_part *part, cm_side side, const cm_queue *queue)
{
    cm_storage *storage = part->storage;
    cm_span span = part->shape.bounds;
    CM_TRY(cm_require_side(side));
    CM_TRY(cm_require_contiguous(&part->shape));
    if (part->shape.size == 0)
        return CM_OK;
    CM_TRY(cm_opens_allow_call(storage, side, &part->shape.grid, false));
    if (side == CM_HOST)
        CM_TRY(cm_opens_allow_download(storage, span));
    CM_TRY(cm_prepare(storage, side, span, 1));
    return cm_refresh(storage, side, span, queue);
}

cm_status cm_buffer_prefetch(cm_buffer *buffer, cm_region range, cm_side side, cm_stream stream)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, range, &stream);
    if (status == CM_OK)
        status = prefetch(call.parts, side, &call.queue);
    return cm_call_end(&call, status, __func__);
}

/* The device's uses come first: they tend to be the later ones, which settle the rest. */
static cm_status wait_for(const cm_part *part)
{
    cm_grid bytes = cm_shape_footprint(&part->shape);
    CM_TRY(cm_side_await(part->storage, CM_DEVICE, &bytes, true));
    return cm_side_await(part->storage, CM_HOST, &bytes, true);
}

cm_status cm_buffer_wait(cm_buffer *buffer, cm_region region)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, region, NULL);
    return cm_call_end(&call, status == CM_OK ? wait_for(call.parts) : status, __func__);
}

static cm_status test(const cm_part *part, bool *done)
{
    CM_TRY(cm_require(done));
    cm_grid bytes = cm_shape_footprint(&part->shape);
    bool finished = true;
    for (cm_side side = CM_DEVICE; side >= CM_HOST && finished; side--) {
        cm_block *block = cm_side_block(part->storage, side);
        if (block)
            CM_TRY(cm_uses_test(&block->uses, &bytes, true, &finished));
    }
    *done = finished;
    return CM_OK;
}

cm_status cm_buffer_test(cm_buffer *buffer, cm_region region, bool *done)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, region, NULL);
    return cm_call_end(&call, status == CM_OK ? test(call.parts, done) : status, __func__);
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
    cm_status status = cm_call_begin(&call, (cm_buffer *)buffer, range, NULL);
    return cm_call_end(&call, status == CM_OK ? state_of(call.parts, out) : status, __func__);
}
