/* The public calls on contents. */
#include "coherence/check.h"
#include "coherence/ensure.h"
#include "coherence/store.h"
#include "geometry/region.h"
#include "storage/current.h"
#include "storage/life.h"

static cm_landing landing_for(cm_part *target, const cm_part *source)
{
    bool lists = target->list_storage || (source && source->list_storage);
    bool on_device = lists || cm_side_block(target->storage, CM_DEVICE);
    return (cm_landing){.part = target, .side = on_device ? CM_DEVICE : CM_HOST};
}

static cm_status fill(cm_call *call, size_t width, const void *pattern, size_t pattern_size)
{
    cm_part *part = &call->parts[0];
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
    cm_landing landing = landing_for(part, NULL);
    landing.both_sides = landing.side == CM_DEVICE && !cm_is_single_copy(part->storage) &&
                         cm_is_exposed(part->storage, CM_HOST);
    return cm_store(&landing, &(cm_origin){.pattern = &shortest}, &call->queue);
}

cm_status cm_buffer_fill(cm_buffer *buffer, cm_region region, const void *pattern,
                         size_t pattern_size, cm_stream stream)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, region, &stream);
    if (status == CM_OK)
        status = fill(&call, region.kind == CM_REGION_ALL ? call.parts[0].shape.size : region.width,
                      pattern, pattern_size);
    return cm_call_end(&call, status, __func__);
}

static cm_status locate(const void *memory, size_t size, cm_end *out)
{
    cm_place place;
    cm_memory_kind kind;
    CM_TRY(cm_backend->locate(memory, size, &place, &kind));
    *out = cm_memory_end(place, size);
    return CM_OK;
}

static cm_status write_part(cm_part *part, const void *source, const cm_queue *queue)
{
    CM_TRY(cm_require(source));
    cm_end memory;
    CM_TRY(locate(source, part->shape.size, &memory));
    bool from_host = cm_place_is_host(&memory.operand.place);

    cm_landing landing = landing_for(part, NULL);
    return cm_store(&landing, &(cm_origin){.memory = &memory, .borrowed = from_host}, queue);
}

cm_status cm_buffer_write(cm_buffer *buffer, cm_region region, const void *source, cm_stream stream)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, region, &stream);
    if (status == CM_OK && call.parts[0].shape.size > 0)
        status = write_part(&call.parts[0], source, &call.queue);
    return cm_call_end(&call, status, __func__);
}

static cm_status read_part(cm_part *part, void *target, const cm_queue *queue)
{
    CM_TRY(cm_require(target));
    if (cm_checking())
        CM_TRY(cm_check_written(part->storage, part->shape.bounds));
    cm_end memory;
    CM_TRY(locate(target, part->shape.size, &memory));
    return cm_load(&memory, part, queue);
}

/* After a sticky CUDA error every stream fails, but what the host holds can still be saved. */
static bool has_lost_device(const cm_part *part)
{
    cm_queue unused;
    return cm_backend->identify(NULL, part->storage->device, &unused) == CM_ERROR_DEVICE;
}

cm_status cm_buffer_read(cm_buffer *buffer, cm_region region, void *target, cm_stream stream)
{
    cm_call call;
    cm_status status = cm_call_begin(&call, buffer, region, &stream);
    cm_part *part = call.parts;
    if (status == CM_OK && part->shape.size > 0)
        status = read_part(part, target, &call.queue);
    else if (status == CM_ERROR_DEVICE && part->shape.size > 0 && !part->list_storage &&
             has_lost_device(part))
        status = read_part(part, target, NULL);
    return cm_call_end(&call, status, __func__);
}

/* Otherwise the target's garbage would count as newer, and travel. It only saves traffic, so
 * running out of memory just ends it. */
static bool pass_on_unwritten(void *context, cm_span run)
{
    const cm_call *call = context;
    const cm_part *target = &call->parts[0], *source = &call->parts[1];
    cm_storage *storage = target->storage;
    size_t shift = target->shape.bounds.start - source->shape.bounds.start;
    cm_span span = {run.start + shift, run.end + shift};
    if (cm_ranges_reserve(&storage->ranges, span, 1) != CM_OK)
        return false;
    for (cm_side side = CM_HOST; side <= CM_DEVICE && cm_checking(); side++)
        cm_check_poison(storage, side, span, cm_current_on(storage, side));
    cm_ranges_paint(&storage->ranges, span, CM_ANY_STATE, CM_NOWHERE);
    return true;
}

static cm_status copy(cm_call *call)
{
    cm_part *target = &call->parts[0], *source = &call->parts[1];
    CM_TRY(cm_require_equal_sizes(&target->shape, &source->shape));
    if (target->shape.size == 0)
        return CM_OK;
    cm_landing landing = landing_for(target, source);
    CM_TRY(cm_store(&landing, &(cm_origin){.part = source, .side = landing.side}, &call->queue));
    if (target->storage != source->storage && !target->storage->exposed &&
        !source->storage->exposed && target->storage->open_count == 0 &&
        cm_shape_is_dense(&target->shape) && cm_shape_is_dense(&source->shape))
        cm_ranges_visit(&source->storage->ranges, source->shape.bounds, CM_NOWHERE,
                        pass_on_unwritten, call);
    return CM_OK;
}

cm_status cm_buffer_copy(cm_buffer *target, cm_region target_region, cm_buffer *source,
                         cm_region source_region, cm_stream stream)
{
    cm_call call;
    cm_status status =
        cm_call_begin_pair(&call, target, target_region, source, source_region, &stream);
    if (status == CM_OK && cm_checking()) {
        status = cm_check_written(call.parts[1].storage, call.parts[1].shape.bounds);
        cm_note_subject("source");
    }
    return cm_call_end(&call, status == CM_OK ? copy(&call) : status, __func__);
}

/* No other thread knows the clone yet, so it needs no lock. */
static cm_status clone_part(cm_call *call, const char *name, cm_buffer **out)
{
    cm_storage *source = call->parts[0].storage;
    size_t size = call->parts[0].shape.size;
    cm_buffer *clone;
    CM_TRY(cm_storage_create(name, size, source->device, source->flags & ~CM_BUFFER_PIN_WRAPPED,
                             &clone));
    call->parts[1] = call->parts[0];
    call->parts[0] = (cm_part){.storage = clone->storage, .shape = cm_shape_of((cm_span){0, size})};
    bool lazy = source->flags & CM_BUFFER_LAZY_DEVICE && !cm_side_block(source, CM_DEVICE);
    cm_status status = lazy ? CM_OK : cm_side_ensure(clone->storage, CM_DEVICE);
    if (status == CM_OK &&
        cm_ranges_find(&source->ranges, call->parts[1].shape.bounds,
                       cm_current_on(source, CM_HOST) | cm_current_on(source, CM_DEVICE)))
        status = copy(call);
    *out = clone;
    return status;
}

cm_status cm_buffer_clone(cm_buffer *source, cm_stream stream, cm_buffer **out)
{
    cm_call call;
    cm_buffer *clone = NULL;
    cm_status status = cm_call_begin(&call, source, cm_all(), &stream);
    if (status == CM_OK)
        status = out ? clone_part(&call, cm_name_of(source), &clone) : cm_require(out);
    cm_call_end(&call, status, __func__);
    if (status == CM_OK)
        *out = clone;
    else
        cm_buffer_decref(clone);
    return status;
}
