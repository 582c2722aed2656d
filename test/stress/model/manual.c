/* Plain pointers and explicit transfers, used as a correct program would. */
#include "world.h"

enum {
    MOST_POLLS = 10000000
};

/* The address of the handle's first byte, or NULL if the call failed. */
static uint8_t *expose(handle *buffer, cm_side side)
{
    storage *memory = storage_of(buffer);
    void *pointer = NULL;
    if (size_of(buffer) == 0)
        return NULL;
    journal("pointer to the %s of b%u", side_name(side), buffer->id);
    if (has_open_access(memory, EITHER_SIDE))
        may_refuse(CM_ERROR_BUSY);
    if (!CALL(cm_buffer_pointer(buffer->buffer, side, &pointer)))
        return NULL;
    uint8_t *start = (uint8_t *)pointer - buffer->offset;
    require(!memory->pointers[side] || memory->pointers[side] == start, "the pointer moved");
    if (!memory->exposed[side])
        accesses_lose_shadow(memory);
    memory->exposed[side] = true;
    memory->pointers[side] = start;
    return pointer;
}

static bool wait_for(handle *buffer, const shape *where)
{
    bool done = false;
    if (one_in(2)) {
        journal("wait b%u %s", buffer->id, where->text);
        may_report(buffer, where);
        return CALL(cm_buffer_wait(buffer->buffer, where->region));
    }
    journal("poll b%u %s", buffer->id, where->text);
    if (!CALL(cm_buffer_test(buffer->buffer, where->region, &done)))
        return false;
    for (size_t polls = 0; !done; polls++) {
        require(polls < MOST_POLLS, "the work never finishes");
        must(cm_buffer_test(buffer->buffer, where->region, &done));
    }
    return true;
}

/* A pointer to bytes that no queued work touches, or NULL. */
static uint8_t *quiet_pointer(handle *buffer, const shape *where, cm_side side)
{
    uint8_t *known = storage_of(buffer)->pointers[side];
    if (!known || one_in(3))
        return expose(buffer, side);
    return wait_for(buffer, where) ? known + buffer->offset : NULL;
}

static bool make_current(handle *buffer, const shape *where, cm_side side)
{
    return is_current(buffer, where, side) || prefetch(buffer, where, side);
}

/* An exposed source is read as it stands, so its owner brings it up to date first. */
static bool prepare_source(handle *buffer, const shape *where, cm_side side)
{
    return !storage_of(buffer)->exposed[side] || make_current(buffer, where, side);
}

static void compare(handle *buffer, const shape *where, uint8_t *pointer, use reader)
{
    journal("peek at b%u %s on the %s", buffer->id, where->text, side_name(reader.side));
    probe_side(reader, pointer, where->end, spread(where, gather(cells_of(buffer), where)), NULL);
}

/* The library cannot see a kernel on a plain pointer, so the model waits for it. */
static void compare_and_wait(handle *buffer, const shape *where, uint8_t *pointer, cm_side side)
{
    const use reader = {side, .stream = stream_for(buffer)};
    compare(buffer, where, pointer, reader);
    if (side == CM_DEVICE)
        must(cm_stream_synchronize(reader.stream));
}

uint8_t *current_pointer(handle *buffer, const shape *where, cm_side side)
{
    if (where->count == 0 || near_open_access(buffer, where) || !make_current(buffer, where, side))
        return NULL;
    return quiet_pointer(buffer, where, side);
}

void act_peek(void)
{
    handle *buffer = pick_handle();
    const cm_side side = pick_side();
    const shape where = pick_shape_in(buffer, pick_count(size_of(buffer)), false);
    uint8_t *pointer = current_pointer(buffer, &where, side);
    if (pointer)
        compare_and_wait(buffer, &where, pointer, side);
}

/* Frees or moves memory that an unseen kernel still reads, and then reuses it. */
void act_abandon(void)
{
    handle *buffer = pick_handle();
    const storage *memory = storage_of(buffer);
    const shape all = range_shape(0, size_of(buffer));
    if (buffer->parent || memory->wrapped.memory)
        return;
    uint8_t *pointer = current_pointer(buffer, &all, CM_DEVICE);
    if (!pointer)
        return;
    const use reader = {CM_DEVICE, .stream = stream_for(buffer)};
    const cm_buffer_options options = {"heir", memory->flags, memory->device, {0}};
    const size_t capacity = cm_buffer_capacity(buffer->buffer);
    compare(buffer, &all, pointer, reader);
    if (one_in(2))
        resize_to(buffer, world.plan.max_size);
    else
        drop_unless_last(buffer);
    reuse_memory(capacity, &options);
    must(cm_stream_synchronize(reader.stream));
}

/* Returns whether the transfer was made. `*finished` tells whether it is known to be done. */
static bool mirror(handle *buffer, const shape *where, cm_side from, cm_stream stream,
                   bool *finished)
{
    const bool blocking = one_in(2);
    cm_buffer *real = buffer->buffer;
    journal("mirror b%u %s from the %s, s%d%s", buffer->id, where->text, side_name(from),
            stream_number(stream), blocking ? ", blocking" : "");
    if (near_open_access(buffer, where))
        may_refuse(CM_ERROR_BUSY);
    if (storage_of(buffer)->exposed[from])
        may_lose(buffer, where);
    if (passes_the_end(where)) /* it needs no kernel if nothing is to move */
        bad_list_met(buffer, false);
    if (blocking)
        may_report(buffer, where);
    *finished = blocking;
    if (!blocking)
        return CALL(cm_buffer_transfer(real, other_side(from), where->region, real, from,
                                       where->region, stream));
    return from == CM_HOST ? CALL(cm_buffer_host_to_device(real, where->region, stream))
                           : CALL(cm_buffer_device_to_host(real, where->region, stream));
}

/* Tells the library of bytes that were written through a pointer. */
static bool publish(handle *buffer, const shape *where, use writer)
{
    if (!where->sparse && one_in(2)) {
        journal("mark b%u %s", buffer->id, where->text);
        return CALL(
            cm_buffer_mark_modified(buffer->buffer, where->region, writer.side, writer.stream));
    }
    bool finished = false;
    if (!mirror(buffer, where, writer.side, writer.stream, &finished))
        return false;
    /* Only the transfer is known to follow the kernel; other uses of the device side are not. */
    return finished || writer.side == CM_HOST || wait_for(buffer, where);
}

void act_poke(void)
{
    handle *buffer = pick_handle();
    const use writer = {pick_side(), .stream = stream_for(buffer)};
    const shape where = pick_shape_in(buffer, pick_count(size_of(buffer)), true);
    if (where.count == 0 || near_open_access(buffer, &where))
        return;
    /* Overwriting newer bytes is allowed, but checking mode takes it for a mistake. */
    uint8_t *pointer = world.plan.checking ? current_pointer(buffer, &where, writer.side)
                                           : quiet_pointer(buffer, &where, writer.side);
    if (!pointer)
        return;
    const cell *values = random_cells(where.count);
    journal("poke b%u %s on the %s, s%d", buffer->id, where.text, side_name(writer.side),
            stream_number(writer.stream));
    probe_side(writer, pointer, where.end, NULL, spread(&where, values));
    if (publish(buffer, &where, writer)) {
        scatter(cells_of(buffer), &where, values, NULL);
    } else {
        forget(cells_of(buffer), &where);
        must(cm_stream_synchronize(writer.stream));
    }
}

/* Declaring more than was written changes no byte, even while earlier work on them is queued. */
void act_mark(void)
{
    handle *buffer = pick_handle();
    const use how = {pick_side(), CM_READ_WRITE, .stream = stream_for(buffer)};
    const shape where = pick_range(size_of(buffer), pick_count(size_of(buffer)));
    if (!cm_buffer_has_side(buffer->buffer, how.side) || !make_current(buffer, &where, how.side))
        return;
    journal("mark b%u %s on the %s, s%d", buffer->id, where.text, side_name(how.side),
            stream_number(how.stream));
    touches(buffer, &where, how);
    if (!CALL(cm_buffer_mark_modified(buffer->buffer, where.region, how.side, how.stream)))
        return;
    /* The caller claims to have written what only an exposed side has zeros for. */
    cell *cells = cells_of(buffer);
    for (size_t at = where.begin; !storage_of(buffer)->exposed[how.side] && at < where.end; at++)
        if (cells[at] == UNWRITTEN)
            cells[at] = UNDEFINED;
}

void act_mirror(void)
{
    handle *buffer = pick_handle();
    const cm_side from = pick_side();
    const shape where = pick_shape_in(buffer, pick_count(size_of(buffer)), true);
    bool finished = false;
    if (!prepare_source(buffer, &where, from) ||
        !mirror(buffer, &where, from, stream_for(buffer), &finished))
        return;
    require(where.sparse || is_current(buffer, &where, other_side(from)), "stale bytes are left");
    uint8_t *arrived = storage_of(buffer)->pointers[other_side(from)];
    if (arrived && !near_open_access(buffer, &where) && (finished || wait_for(buffer, &where)))
        compare_and_wait(buffer, &where, arrived + buffer->offset, other_side(from));
}

void act_transfer(void)
{
    handle *target = pick_handle();
    handle *source = pick_handle();
    const cm_side to_side = pick_side();
    const cm_side from_side = pick_side();
    const size_t count = pick_count(smaller(size_of(target), size_of(source)));
    const shape to = pick_shape_in(target, count, true);
    const shape from = pick_shape_in(source, count, false);
    const storage *memory = storage_of(target);
    const bool may_be_mirror = memory == storage_of(source) && to_side != from_side &&
                               target->offset + to.begin == source->offset + from.begin;
    if (may_be_mirror || !may_read(cells_of(source), &from) ||
        !prepare_source(source, &from, from_side))
        return;

    cm_stream stream = stream_for(target);
    journal("transfer to the %s of b%u %s from the %s of b%u %s, s%d", side_name(to_side),
            target->id, to.text, side_name(from_side), source->id, from.text,
            stream_number(stream));
    const bool keeps_state = to.sparse && memory->exposed[to_side];
    const bool one_side = !keeps_state && !is_single_copy(memory);
    touches(target, &to, (use){one_side ? to_side : EITHER_SIDE, .intent = CM_OVERWRITE});
    touches(source, &from, (use){EITHER_SIDE, .intent = CM_READ});
    if (hides_the_last(&to, &from))
        may_refuse(CM_ERROR_INVALID);
    const bool done = CALL(cm_buffer_transfer(target->buffer, to_side, to.region, source->buffer,
                                              from_side, from.region, stream));
    if (done)
        scatter(cells_of(target), &to, gather(cells_of(source), &from), &from);
    /* The sides now differ, and only their owner knows which one counts. */
    if (done && keeps_state && memory->exposed[other_side(to_side)] && !is_single_copy(memory))
        forget(cells_of(target), &to);
    if (!keeps_state)
        follow_lists(target, &to, &from, done);
    else if (passes_the_end(&to) || passes_the_end(&from))
        bad_list_met(target, done);
}
