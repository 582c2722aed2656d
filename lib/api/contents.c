/* The public calls on contents. */
#include "coherence/check.h"
#include "coherence/store.h"
#include "geometry/region.h"
#include "memory/scratch.h"
#include "storage/life.h"

#include <string.h>

#define LARGEST_SMALL_READ (64 * CM_KIB)

/* The side that fills, writes and copies land on. */
static cm_side landing_side(const cm_call *call)
{
    bool has_list =
        call->parts[0].list_storage || (call->part_count > 1 && call->parts[1].list_storage);
    cm_storage *target = call->parts[0].storage;
    if (cm_claims_leave_spilled(&call->claims, target))
        return CM_HOST;
    return has_list || cm_lives_on_device(target) ? CM_DEVICE : CM_HOST;
}

static cm_status store(cm_call *call, cm_side side, const cm_origin *origin)
{
    CM_TRY(cm_store_claim(call, side, CM_BECOMES_NEWER, origin));
    return cm_store(call, origin);
}

/* A fill reaches an exposed shadow too. Sparse bytes leave each side's state as it was. */
static cm_status fill_both_sides(cm_call *call, const cm_origin *origin)
{
    bool is_dense = cm_shape_is_dense(&call->parts[0].shape);
    CM_TRY(cm_store_claim(call, CM_HOST, is_dense ? CM_BECOMES_SYNCED : CM_STAYS, origin));
    CM_TRY(cm_call_claim(call, call->parts,
                         (cm_claim){.side = CM_DEVICE, .writes = true, .fetches = !is_dense}));
    return cm_store(call, origin);
}

static cm_status fill(cm_call *call, const cm_region *region, const void *pattern,
                      size_t pattern_size)
{
    const cm_part *part = call->parts;
    size_t width = region->kind == CM_REGION_ALL ? part->shape.size : region->width;
    CM_TRY(cm_require(pattern));
    if (pattern_size == 0 || pattern_size > CM_MAX_PATTERN)
        return cm_fail(CM_ERROR_INVALID, "the pattern has %zu bytes, not 1 to %d", pattern_size,
                       CM_MAX_PATTERN);
    if (part->shape.size == 0)
        return CM_OK;
    if (width % pattern_size)
        return cm_fail(CM_ERROR_INVALID, "a pattern of %zu bytes does not divide the width of %zu",
                       pattern_size, width);

    cm_pattern shortest = cm_pattern_of(pattern, pattern_size);
    cm_origin origin = {.pattern = &shortest};
    cm_side side = landing_side(call);
    if (side == CM_DEVICE && !cm_is_single_copy(part->storage) &&
        cm_is_exposed(part->storage, CM_HOST))
        return fill_both_sides(call, &origin);
    return store(call, side, &origin);
}

cm_status cm_buffer_fill(cm_buffer *buffer, cm_region region, const void *pattern,
                         size_t pattern_size, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, &region, &stream);
    while (cm_call_attempt(&call))
        call.status = fill(&call, &region, pattern, pattern_size);
    return cm_call_end(&call, __func__);
}

static cm_status locate(const void *memory, size_t size, cm_endpoint *out)
{
    cm_place place;
    cm_memory_kind kind;
    CM_TRY(cm_backend->locate(memory, size, &place, &kind));
    *out = cm_memory_endpoint(place, size);
    return CM_OK;
}

static cm_status write_part(cm_call *call, const void *source)
{
    size_t size = call->parts[0].shape.size;
    if (size == 0)
        return CM_OK;
    CM_TRY(cm_require(source));
    cm_endpoint memory;
    CM_TRY(locate(source, size, &memory));
    return store(call, landing_side(call), &(cm_origin){.memory = &memory});
}

cm_status cm_buffer_write(cm_buffer *buffer, cm_region region, const void *source, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, buffer, &region, &stream);
    while (cm_call_attempt(&call))
        call.status = write_part(&call, source);
    return cm_call_end(&call, __func__);
}

/* A small download to pageable memory goes to scratch memory, and from there once the call has
 * ended. So it queues behind the kernel at once, and yet keeps no bytes from other threads. */
static bool reads_through_scratch(const cm_call *call, const cm_endpoint *memory)
{
    const cm_part *part = call->parts;
    return call->claims.queue && cm_is_pageable(&memory->operand) &&
           part->shape.size <= LARGEST_SMALL_READ && !part->list_storage &&
           cm_is_stale(part->storage, CM_HOST, part->shape.bounds);
}

static cm_status read_part(cm_call *call, void *target, cm_block **scratch, bool *is_on_host)
{
    const cm_part *part = call->parts;
    cm_scratch_give(*scratch);
    *scratch = NULL;
    if (part->shape.size == 0)
        return CM_OK;
    CM_TRY(cm_require(target));
    if (cm_checking())
        CM_TRY(cm_check_written(part->storage, part->shape.bounds));
    cm_endpoint memory;
    CM_TRY(locate(target, part->shape.size, &memory));
    *is_on_host = cm_place_is_host(&memory.operand.place);
    CM_TRY(cm_load_claim(call, &memory));
    if (reads_through_scratch(call, &memory) &&
        (*scratch = cm_scratch_take(&call->queue, part->shape.size)))
        memory = cm_block_endpoint(*scratch, part->shape.size);
    return cm_load(call, &memory);
}

/* True if it has waited for the bytes. */
static bool read_on(cm_call *call, const cm_stream *stream, cm_buffer *buffer,
                    const cm_region *region, void *target)
{
    cm_block *scratch = NULL;
    bool is_on_host = false;
    cm_call_init(call, buffer, region, stream);
    while (cm_call_attempt(call))
        call->status = read_part(call, target, &scratch, &is_on_host);
    if (scratch && call->status == CM_OK)
        memcpy(target, scratch->place.address, call->parts[0].shape.size);
    cm_scratch_give(scratch);
    return is_on_host;
}

/* After a sticky CUDA error every stream fails, but what the host holds can still be saved. */
static bool has_lost_device(const cm_buffer *buffer)
{
    cm_queue unused;
    return cm_backend->identify(NULL, cm_buffer_device(buffer), &unused) == CM_ERROR_DEVICE;
}

cm_status cm_buffer_read(cm_buffer *buffer, cm_region region, void *target, cm_stream stream)
{
    cm_call call;
    bool has_waited = read_on(&call, &stream, buffer, &region, target);
    if (call.status == CM_ERROR_DEVICE && !region.index_buffer && has_lost_device(buffer))
        has_waited = read_on(&call, NULL, buffer, &region, target);
    return has_waited ? cm_call_end_after_wait(&call, __func__) : cm_call_end(&call, __func__);
}

static cm_status copy_to(cm_side side, cm_call *call)
{
    return store(call, side, &(cm_origin){.part = &call->parts[1], .side = side});
}

static cm_status copy(cm_call *call)
{
    const cm_part *target = &call->parts[0], *source = &call->parts[1];
    if (cm_checking() && cm_check_written(source->storage, source->shape.bounds) != CM_OK) {
        cm_note_subject("source");
        return CM_ERROR_CHECK;
    }
    CM_TRY(cm_require_equal_sizes(&target->shape, &source->shape));
    return target->shape.size > 0 ? copy_to(landing_side(call), call) : CM_OK;
}

cm_status cm_buffer_copy(cm_buffer *target, cm_region target_region, cm_buffer *source,
                         cm_region source_region, cm_stream stream)
{
    cm_call call;
    cm_call_init(&call, target, &target_region, &stream);
    cm_call_add_source(&call, source, &source_region);
    while (cm_call_attempt(&call))
        call.status = copy(&call);
    return cm_call_end(&call, __func__);
}

/* The clone is empty until both are locked. Once it has a side, starting again could not resize it.
 */
static cm_status take_after(cm_call *call, cm_stream stream)
{
    cm_storage *clone = call->parts[0].storage, *source = call->parts[1].storage;
    CM_TRY(cm_backend->identify(stream, source->device, &call->queue));
    call->claims.queue = &call->queue;
    cm_claims_forbid_restarts(&call->claims);
    clone->device = source->device;
    clone->flags = source->flags & ~CM_BUFFER_PIN_WRAPPED;
    clone->capacity = call->parts[1].shape.size;
    cm_validity_resize(clone, 0);
    cm_validity_resize(clone, clone->capacity);
    call->parts[0].shape = cm_shape_of(cm_whole(clone));

    bool lazy = source->flags & CM_BUFFER_LAZY_DEVICE && !cm_lives_on_device(source);
    if (cm_ranges_find(&source->ranges, call->parts[1].shape.bounds,
                       cm_current_on(source, CM_HOST) | cm_current_on(source, CM_DEVICE)))
        return copy_to(lazy ? CM_HOST : CM_DEVICE, call);
    CM_TRY(cm_call_claim(call, call->parts, (cm_claim){.side = lazy ? CM_EITHER_SIDE : CM_DEVICE}));
    return cm_claims_reserve(&call->claims);
}

static cm_status make_clone(cm_buffer *source, cm_stream stream, cm_buffer **out)
{
    cm_buffer *clone;
    CM_TRY(cm_require_buffer(source));
    CM_TRY(cm_require(out));
    CM_TRY(cm_storage_create(cm_name_of(source), 0, 0, 0, &clone));
    cm_call call;
    cm_call_init(&call, clone, NULL, NULL);
    cm_call_add_source(&call, source, NULL);
    while (cm_call_attempt(&call))
        call.status = take_after(&call, stream);
    if (call.status == CM_OK)
        *out = clone;
    else
        cm_buffer_decref(clone);
    return call.status;
}

cm_status cm_buffer_clone(cm_buffer *source, cm_stream stream, cm_buffer **out)
{
    cm_status status = make_clone(source, stream, out);
    return cm_blame(status, __func__, cm_name_of(source));
}
