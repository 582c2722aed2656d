/* Fill, write, read, copy and prefetch. */
#include "world.h"

/* The side that a fill, write or copy lands on, where the contract leaves no doubt. */
use landing(handle *buffer, const shape *where)
{
    const bool on_device =
        cm_buffer_has_side(buffer->buffer, CM_DEVICE) || where->region.index_buffer;
    const bool certain = on_device && !is_single_copy(storage_of(buffer));
    return (use){certain ? CM_DEVICE : EITHER_SIDE, .intent = CM_OVERWRITE};
}

static const use reading = {EITHER_SIDE, .intent = CM_READ};

void fill_shape(handle *buffer, const shape *where)
{
    const storage *memory = storage_of(buffer);
    const size_t width = where->region.kind == CM_REGION_ALL ? where->count : where->region.width;
    const size_t pattern_size = pick_divisor(width, one_in(2) ? 16 : CM_MAX_PATTERN);
    cell *values = random_cells(where->count + pattern_size);
    uint8_t pattern[CM_MAX_PATTERN];
    probe_now(pattern, pattern_size, NULL, values);
    for (size_t i = pattern_size; i < where->count; i++)
        values[i] = values[i - pattern_size];

    cm_stream stream = stream_for(buffer);
    journal("fill b%u %s with %zu bytes, s%d", buffer->id, where->text, pattern_size,
            stream_number(stream));
    use how = landing(buffer, where);
    how.side = memory->exposed[CM_HOST] ? EITHER_SIDE : how.side;
    touches(buffer, where, how);
    const bool done =
        CALL(cm_buffer_fill(buffer->buffer, where->region, pattern, pattern_size, stream));
    if (done)
        scatter(cells_of(buffer), where, values, NULL);
    if (done && memory->pointers[CM_HOST])
        probe_now(memory->pointers[CM_HOST] + buffer->offset, where->end, spread(where, values),
                  NULL);
    follow_lists(buffer, where, NULL, done);
}

void act_fill(void)
{
    handle *buffer = pick_handle();
    const shape where = pick_shape_in(buffer, pick_count(size_of(buffer)), true);
    fill_shape(buffer, &where);
}

void write_from(handle *buffer, const shape *where, const void *source, const cell *values,
                cm_stream stream)
{
    journal("write b%u %s, s%d", buffer->id, where->text, stream_number(stream));
    touches(buffer, where, landing(buffer, where));
    const bool done = CALL(cm_buffer_write(buffer->buffer, where->region, source, stream));
    if (done)
        scatter(cells_of(buffer), where, values, NULL);
    follow_lists(buffer, where, NULL, done);
}

void act_write(void)
{
    handle *buffer = pick_handle();
    const shape where = pick_shape_in(buffer, pick_count(size_of(buffer)), true);
    const cell *values = random_cells(where.count);
    cm_stream stream = stream_for(buffer);
    const caller_memory source =
        caller_make(values, where.count, storage_of(buffer)->device, stream, false);
    write_from(buffer, &where, source.data, values, stream);
    caller_check_and_reuse(&source, values);
}

/* `values` is what `target` holds, before and after a call that succeeds. */
bool read_into(handle *buffer, const shape *where, void *target, cell *values, cm_stream stream)
{
    journal("read b%u %s, s%d", buffer->id, where->text, stream_number(stream));
    const bool had_shadow = cm_buffer_has_side(buffer->buffer, CM_HOST);
    const bool had_device = cm_buffer_has_side(buffer->buffer, CM_DEVICE);
    touches(buffer, where, reading);
    cm_memory_kind kind = CM_MEMORY_PAGEABLE;
    must(cm_pointer_query(target, &kind, NULL));
    if (kind != CM_MEMORY_DEVICE)
        may_report(buffer, where);
    const bool is_bad = passes_the_end(where);
    if (is_bad && kind != CM_MEMORY_DEVICE) {
        must_refuse(CM_ERROR_RANGE);
        may_change_state();
    }
    const failures before = storage_of(buffer)->failures;
    cm_status status;
    const bool done = CALL(status = cm_buffer_read(buffer->buffer, where->region, target, stream));
    if (is_bad && kind != CM_MEMORY_DEVICE && status == CM_ERROR_RANGE)
        storage_of(buffer)->failures.most = before.most; /* it may have been the read's own */
    else if (is_bad)
        bad_list_met(buffer, done);
    const shape dense = range_shape(0, where->count);
    scatter(values, &dense, gather(cells_of(buffer), where), where);
    require(!had_device || world.plan.budgeted ||
                had_shadow == cm_buffer_has_side(buffer->buffer, CM_HOST),
            "a read made a shadow");
    if (is_bad && done)
        demand_failure(buffer, false);
    return done;
}

void act_read(void)
{
    handle *buffer = pick_handle();
    const shape where = pick_shape_in(buffer, pick_count(size_of(buffer)), false);
    if (!may_read(cells_of(buffer), &where))
        return;
    cell *values = random_cells(where.count);
    cm_stream stream = stream_for(buffer);
    const caller_memory target =
        caller_make(values, where.count, storage_of(buffer)->device, stream, false);
    const bool done = read_into(buffer, &where, target.data, values, stream);
    caller_check_and_reuse(&target, done ? values : NULL);
}

void copy_shapes(handle *target, const shape *to, handle *source, const shape *from)
{
    if (!may_read(cells_of(source), from))
        return;
    cm_stream stream = stream_for(target);
    journal("copy to b%u %s from b%u %s, s%d", target->id, to->text, source->id, from->text,
            stream_number(stream));
    touches(target, to, landing(target, to));
    touches(source, from, reading);
    if (hides_the_last(to, from))
        may_refuse(CM_ERROR_INVALID);
    const bool done =
        CALL(cm_buffer_copy(target->buffer, to->region, source->buffer, from->region, stream));
    if (done)
        scatter(cells_of(target), to, gather(cells_of(source), from), from);
    follow_lists(target, to, from, done);
}

void act_copy(void)
{
    handle *target = pick_handle();
    handle *source = pick_handle();
    const size_t count = pick_count(smaller(size_of(target), size_of(source)));
    const shape to = pick_shape_in(target, count, true);
    const shape from = pick_shape_in(source, count, false);
    copy_shapes(target, &to, source, &from);
}

void act_prefetch(void)
{
    handle *buffer = pick_handle();
    const shape where = pick_range(size_of(buffer), pick_count(size_of(buffer)));
    prefetch(buffer, &where, pick_side());
}

bool prefetch(handle *buffer, const shape *where, cm_side side)
{
    const shape bounds = range_shape(where->begin, where->end - where->begin);
    cm_stream stream = stream_for(buffer);
    journal("prefetch b%u %s to the %s, s%d", buffer->id, bounds.text, side_name(side),
            stream_number(stream));
    touches(buffer, &bounds, (use){side, .intent = CM_READ});
    const bool was_unwritten = is_unwritten(buffer, bounds.region);
    if (!CALL(cm_buffer_prefetch(buffer->buffer, bounds.region, side, stream)))
        return false;
    require(!was_unwritten || is_unwritten(buffer, bounds.region), "a prefetch wrote bytes");
    require(is_current(buffer, where, side), "a prefetch left stale bytes");
    return true;
}
