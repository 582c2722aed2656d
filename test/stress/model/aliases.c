/* Operands that share memory. A call acts as if it read them all before it wrote anything. */
#include "world.h"

/* Bytes of an exposed side that are current and idle, for use as the caller's memory. */
typedef struct window {
    handle *buffer;
    shape range;
    cm_side side;
    uint8_t *data; /* NULL if there is none. */
} window;

static handle *mostly(handle *buffer)
{
    return one_in(4) ? pick_handle() : buffer;
}

static cm_side mostly_exposed_side(handle *buffer)
{
    const cm_side side = pick_side();
    return storage_of(buffer)->exposed[side] || one_in(4) ? side : other_side(side);
}

static window open_window(handle *buffer, cm_side side, size_t size, size_t alignment)
{
    window made = {buffer, .side = side};
    if (size + alignment - 1 > size_of(buffer))
        return made;
    size_t offset = below(size_of(buffer) - size - alignment + 2);
    offset += -(buffer->offset + offset) % alignment;
    made.range = range_shape(offset, size);
    uint8_t *start = current_pointer(buffer, &made.range, side);
    made.data = start ? start + offset : NULL;
    if (start)
        journal("use b%u %s on the %s as plain memory", buffer->id, made.range.text,
                side_name(side));
    return made;
}

/* Tells the buffer of a write that it has not seen, once that is over. */
static void window_holds(const window *place, const cell *values)
{
    must(cm_buffer_mark_modified(place->buffer->buffer, place->range.region, place->side, NULL));
    scatter(cells_of(place->buffer), &place->range, values, NULL);
}

/* Moves a host list into the buffer's shadow, where the next call may overwrite it. */
void lodge_list(handle *near, shape *listed)
{
    const cm_region *region = &listed->region;
    if (!region->indices)
        return;
    const window place =
        open_window(near, CM_HOST, region->rows * region->index_size, region->index_size);
    if (!place.data)
        return;
    const cell *cells = list_cells(listed);
    probe_now(place.data, place.range.count, NULL, cells);
    window_holds(&place, cells);
    listed->region.indices = place.data;
}

static size_t pick_some(handle *one, handle *other)
{
    const size_t most = smaller(size_of(one), size_of(other));
    return most ? 1 + pick_count(most - 1) : 0;
}

void act_write_alias(void)
{
    handle *buffer = pick_handle();
    handle *lender = mostly(buffer);
    shape where = pick_shape_in(buffer, pick_some(buffer, lender), true);
    lodge_list(lender, &where);
    const window source = open_window(lender, mostly_exposed_side(lender), where.count, 1);
    if (!source.data)
        return;
    cm_stream stream = stream_for(buffer);
    write_from(buffer, &where, source.data, gather(cells_of(lender), &source.range), stream);
    if (source.side == CM_DEVICE)
        must(cm_stream_synchronize(stream));
}

void act_read_alias(void)
{
    handle *buffer = pick_handle();
    handle *lender = mostly(buffer);
    shape where = pick_shape_in(buffer, pick_some(buffer, lender), false);
    lodge_list(lender, &where);
    const window target = open_window(lender, mostly_exposed_side(lender), where.count, 1);
    if (!target.data || !may_read(cells_of(buffer), &where))
        return;
    cell *values = gather(cells_of(lender), &target.range);
    cm_stream stream = stream_for(buffer);
    const bool done = read_into(buffer, &where, target.data, values, stream);
    if (target.side == CM_DEVICE || !done)
        must(cm_stream_synchronize(stream));
    window_holds(&target, done ? values : undefined_cells(where.count));
}

void act_read_over_list(void)
{
    handle *buffer = pick_handle();
    const size_t count = pick_some(buffer, buffer);
    if (count == 0)
        return;
    shape where = pick_indexed(size_of(buffer), count, 1, false, NO_DEVICE);
    if (!may_read(cells_of(buffer), &where))
        return;
    const size_t list_size = where.region.rows * where.region.index_size;
    const size_t list_start = below(count) / sizeof(int64_t) * sizeof(int64_t);
    uint8_t *memory = scratch_take(one_in(2) ? CM_MEMORY_PINNED : CM_MEMORY_PAGEABLE, 0,
                                   list_start + list_size + count);
    probe_now(memory + list_start, list_size, NULL, list_cells(&where));
    where.region.indices = memory + list_start;
    journal("the list lies at byte %zu of the target", list_start);
    cell *values = undefined_cells(count);
    cm_stream stream = stream_for(buffer);
    if (read_into(buffer, &where, memory, values, stream))
        probe_now(memory, count, values, NULL);
}

void act_lodged_list(void)
{
    handle *target = pick_handle();
    handle *source = mostly(target);
    const size_t count = pick_some(target, source);
    if (count == 0)
        return;
    const bool lists_target = one_in(2);
    shape listed =
        pick_indexed(size_of(lists_target ? target : source), count, 1, lists_target, NO_DEVICE);
    const shape other = pick_shape_in(lists_target ? source : target, count, !lists_target);
    lodge_list(one_in(4) ? source : target, &listed);
    if (!lists_target)
        copy_shapes(target, &other, source, &listed);
    else if (one_in(2))
        copy_shapes(target, &listed, source, &other);
    else
        fill_shape(target, &listed);
}

/* A buffer that borrows the window, or NULL. */
static handle *wrap_window(const window *place)
{
    const uint32_t choices[] = {0, CM_BUFFER_LAZY_DEVICE, CM_BUFFER_PIN_WRAPPED};
    const storage *first = storage_of(place->buffer);
    const bool on_host = place->side == CM_HOST || is_single_copy(first);
    const cm_side side = on_host ? CM_HOST : CM_DEVICE;
    const cm_buffer_options options = {"second",
                                       CM_BUFFER_ON_DEVICE |
                                           choices[on_host ? below(COUNT_OF(choices)) : 0],
                                       first->device,
                                       {0}};
    const size_t size = place->range.count;
    cm_buffer *made = NULL;
    journal("wrap it, flags %#x", options.flags);
    if (!CALL(cm_buffer_wrap(side, place->data, size, NULL, NULL, &options, &made)))
        return NULL;
    storage *memory = storage_new(size, options.device, options.flags);
    memory->exposed[side] = true;
    memcpy(memory->cells, gather(cells_of(place->buffer), &place->range), size * sizeof(cell));
    return handle_new(made, memory);
}

/* Changes where the wrap's bytes are current, but not the memory that it shares. */
static void unsettle(handle *wrap, bool may_write)
{
    const cm_side own = storage_of(wrap)->exposed[CM_HOST] ? CM_DEVICE : CM_HOST;
    for (size_t i = below(3); i > 0; i--) {
        const shape piece = pick_range(size_of(wrap), pick_count(size_of(wrap)));
        cm_stream stream = own == CM_DEVICE ? stream_for(wrap) : NULL;
        if (may_write && one_in(2))
            access_once(wrap, &piece, (use){own, CM_OVERWRITE, stream, true});
        else
            prefetch(wrap, &piece, own);
    }
    must(cm_buffer_wait(wrap->buffer, cm_all()));
}

/* Neither buffer knows of the other's work, so the model waits before it turns to the other. */
void act_second_wrap(void)
{
    handle *first = pick_handle();
    const window shared =
        open_window(first, mostly_exposed_side(first), pick_some(first, first), 1);
    handle *second = shared.data ? wrap_window(&shared) : NULL;
    if (!second)
        return;
    const bool writes_second = one_in(2);
    handle *target = writes_second ? second : first;
    handle *source = writes_second ? first : second;
    unsettle(second, writes_second || shared.side == CM_HOST);
    const size_t count = pick_some(first, second);
    const shape to = pick_shape_in(target, count, true);
    const shape from = pick_shape_in(source, count, false);
    copy_shapes(target, &to, source, &from);
    must(cm_buffer_wait(first->buffer, cm_all()));
    if (writes_second)
        compare_all_of(second);
    handle_drop(&second);
    if (writes_second)
        window_holds(&shared, undefined_cells(shared.range.count));
}
