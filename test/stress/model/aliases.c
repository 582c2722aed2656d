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
    if (!region->indices || storage_of(near)->shares_memory)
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
    memory->skew = (uintptr_t)place->data % sizeof(double);
    memcpy(memory->cells, gather(cells_of(place->buffer), &place->range), size * sizeof(cell));
    return handle_new(made, memory);
}

static bool is_being_written(const window *place)
{
    const size_t begin = place->buffer->offset + place->range.begin;
    foreach (open, world.held)
        for (size_t at = begin; at < begin + place->range.count; at++)
            if (open->storage == storage_of(place->buffer) && writes(open->use.intent) &&
                at >= open->begin && at < open->end && open->own[at - open->begin])
                return true;
    return false;
}

/* Memory that its buffer is still going to change cannot be wrapped. */
void act_early_wrap(void)
{
    handle *first = pick_handle();
    const cm_side side = mostly_exposed_side(first);
    uint8_t *start = storage_of(first)->pointers[side];
    window place = {first, pick_range(size_of(first), pick_some(first, first)), .side = side};
    if (!start || place.range.count == 0 ||
        (is_current(first, &place.range, side) && !is_being_written(&place)))
        return;
    place.data = start + first->offset + place.range.begin;
    journal("b%u %s on the %s is not settled", first->id, place.range.text, side_name(side));
    must_refuse(CM_ERROR_INVALID);
    wrap_window(&place);
}

/* Only the three are in reach of these calls, none of which moves memory. */
static void use_while_shared(handle *first, handle *second)
{
    void (*const uses[])(void) = {
        act_host_access, act_device_access, act_acquire_all,   act_fill,     act_write,
        act_read,        act_copy,          act_copy,          act_prefetch, act_transfer,
        act_copy_all,    act_run_plan,      act_columns_remove};
    handle *third = pick_handle(), *slots[SLOTS];
    memcpy(slots, world.slots, sizeof slots);
    memcpy(world.slots, (handle *[SLOTS]){second, first, third, third}, sizeof slots);
    for (size_t i = 1 + below(3); i > 0; i--)
        uses[below(COUNT_OF(uses))]();
    memcpy(world.slots, slots, sizeof slots);
    wait_for_all_of(first);
    wait_for_all_of(second);
}

/* The owner of the memory may still write it, and tell both buffers. */
static void write_behind(const window *shared, handle *second)
{
    const shape all = range_shape(0, size_of(second));
    const cm_side side = storage_of(second)->exposed[CM_HOST] ? CM_HOST : CM_DEVICE;
    const cell *values = random_cells(all.count);
    const use writer = {side, .stream = stream_for(second)};
    journal("write the shared memory");
    probe_side(writer, shared->data, all.count, NULL, values);
    must(cm_stream_synchronize(writer.stream));
    window_holds(shared, values);
    window_holds(&(window){second, all, .side = side}, values);
    if (one_in(2))
        must(cm_buffer_transfer(second->buffer, other_side(side), cm_all(), second->buffer, side,
                                cm_all(), writer.stream));
}

/* While two buffers share memory, neither writes. */
void act_second_wrap(void)
{
    handle *first = pick_handle();
    const window shared =
        open_window(first, mostly_exposed_side(first), pick_some(first, first), 1);
    handle *second = shared.data ? wrap_window(&shared) : NULL;
    if (!second)
        return;
    const size_t sizes = size_of(first) + size_of(second);
    storage_of(first)->shares_memory = storage_of(second)->shares_memory = true;
    use_while_shared(first, second);
    if (size_of(first) + size_of(second) == sizes && one_in(2))
        write_behind(&shared, second);
    compare_all_of(second);
    handle_drop(&second);
    storage_of(first)->shares_memory = false;
}
