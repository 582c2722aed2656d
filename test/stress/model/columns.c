/* The calls on columns. Buffers serve as columns with a number of records that divides each size.
 */
#include "world.h"

typedef struct column_set {
    size_t count, records, most_records;
    handle *handles[MAX_COLUMNS];
    cm_column columns[MAX_COLUMNS];
    size_t capacities[MAX_COLUMNS];
    cm_stream stream;
} column_set;

static size_t common_divisor(size_t a, size_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

static bool may_join(const column_set *set, handle *buffer)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->handles[i] == buffer ||
            storage_of(set->handles[i])->device != storage_of(buffer)->device ||
            !size_of(set->handles[i]) != !size_of(buffer))
            return false;
    return true;
}

static column_set pick_columns(void)
{
    column_set set = {.most_records = world.plan.max_size};
    size_t common = 0;
    for (size_t tries = 1 + below(MAX_COLUMNS); tries > 0; tries--) {
        handle *buffer = pick_handle();
        buffer = one_in(10) ? buffer : root_of(buffer);
        if (!may_join(&set, buffer))
            continue;
        set.handles[set.count++] = buffer;
        common = common_divisor(common, size_of(buffer));
    }
    set.records = common ? common / pick_divisor(common, 24) : 0;
    for (size_t i = 0; i < set.count; i++) {
        handle *buffer = set.handles[i];
        const size_t record_size = common ? size_of(buffer) / set.records : 1 + below(24);
        set.columns[i] = (cm_column){buffer->buffer, record_size};
        set.capacities[i] = cm_buffer_capacity(buffer->buffer);
        set.most_records = smaller(set.most_records, world.plan.max_size / record_size);
        journal("column b%u: %zu records of %zu bytes", buffer->id, set.records, record_size);
    }
    set.stream = stream_for(set.handles[0]);
    return set;
}

static void expect_records(const column_set *set, size_t records)
{
    for (size_t i = 0; i < set->count; i++)
        expect_size(set->handles[i], records * set->columns[i].record_size);
}

void act_columns_resize(void)
{
    const column_set set = pick_columns();
    const size_t records = one_in(3) ? set.most_records : below(set.most_records + 1);
    journal("resize them to %zu, s%d", records, stream_number(set.stream));
    expect_records(&set, records);
    if (!CALL(cm_columns_resize(set.columns, set.count, records, set.stream)))
        return;
    for (size_t i = 0; i < set.count; i++) {
        resized(set.handles[i], records * set.columns[i].record_size, set.capacities[i]);
        verify_unwritten_from(set.handles[i], set.records * set.columns[i].record_size);
    }
}

static bool pick_in_buffer(size_t length)
{
    return length > 0 && length * sizeof(int64_t) <= 2 * world.plan.max_size && one_in(2);
}

static shape make_list(const column_set *set, int64_t *records, size_t length, bool in_buffer)
{
    cm_region region = cm_indexed(NULL, one_in(2) ? 4 : 8, length, 1);
    region.index_base = (uint16_t)below(2);
    shape list = list_shape(region, records, set->records, in_buffer);
    list_supply(&list, in_buffer, storage_of(set->handles[0])->device);
    if (one_in(8))
        lodge_list(set->handles[below(set->count)], &list);
    return list;
}

static bool has_written_cell(handle *buffer)
{
    const cell *cells = cells_of(buffer);
    for (size_t i = size_of(buffer); i > 0; i--)
        if (is_written(cells[i - 1]))
            return true;
    return false;
}

/* Records that are all unwritten need not move, and the model is not always sure which are. */
static void expect_records_to_move(handle *column, bool moves)
{
    const shape all = range_shape(0, size_of(column));
    if (has_open_access(storage_of(column), EITHER_SIDE))
        may_refuse(CM_ERROR_BUSY);
    if (storage_of(column)->shares_memory)
        may_refuse(CM_ERROR_INVALID);
    if (moves && has_written_cell(column))
        touches(column, &all, (use){EITHER_SIDE, .intent = CM_OVERWRITE});
}

/* New record i is old record `origins[i]`, or undefined if that is SKIPPED. */
static void move_records(handle *column, size_t record_size, const size_t *origins, size_t records)
{
    cell *cells = cells_of(column);
    cell *moved = undefined_cells(records * record_size);
    for (size_t i = 0; i < records; i++)
        if (origins[i] != SKIPPED)
            memcpy(moved + i * record_size, cells + origins[i] * record_size,
                   record_size * sizeof(cell));
    memcpy(cells, moved, records * record_size * sizeof(cell));
}

typedef cm_status columns_call(const cm_column *, size_t, cm_region, cm_stream);

static void rearrange(const column_set *set, columns_call *call, const shape *list,
                      const size_t *origins, size_t records, bool is_bad)
{
    journal("%s by %s, s%d", call == cm_columns_select ? "select" : "remove", list->text,
            stream_number(set->stream));
    expect_records(set, records);
    for (size_t i = 0; i < set->count; i++)
        expect_records_to_move(set->handles[i], list->count > 0);
    const bool done = CALL(call(set->columns, set->count, list->region, set->stream));
    for (size_t i = 0; is_bad && i < set->count; i++)
        bad_list_met(set->handles[i], done && has_written_cell(set->handles[i]));
    for (size_t i = 0; done && i < set->count; i++) {
        const size_t record_size = set->columns[i].record_size;
        move_records(set->handles[i], record_size, origins, records);
        resized(set->handles[i], records * record_size, set->capacities[i]);
    }
    for (size_t i = 0; is_bad && done && i < set->count; i++)
        demand_failure(set->handles[i], false);
}

void act_columns_select(void)
{
    const column_set set = pick_columns();
    size_t length = set.records;
    if (length > 0 && one_in(2))
        length = below(smaller(2 * length, set.most_records) + 1);
    int64_t *records = temporary(length * sizeof *records);
    for (size_t i = 0; i < length; i++)
        records[i] = (int64_t)below(set.records);
    const bool in_buffer = pick_in_buffer(length);
    const bool is_bad = in_buffer && !world.plan.checking && one_in(4);
    if (is_bad)
        spoil_some(records, length, set.records);
    const shape list = make_list(&set, records, length, in_buffer);
    rearrange(&set, cm_columns_select, &list, list.at, length, is_bad);
}

/* The gaps are filled, in the list's order, with the records past the new end that stay. */
static size_t *origins_after_removal(const shape *list, size_t records)
{
    const size_t kept = records - list->count;
    size_t *origins = temporary(records * sizeof *origins);
    for (size_t i = 0; i < records; i++)
        origins[i] = i;
    for (size_t i = 0; i < list->count; i++)
        origins[list->at[i]] = SKIPPED;
    for (size_t i = 0, survivor = kept; i < list->count; i++) {
        if (list->at[i] >= kept)
            continue;
        while (origins[survivor] == SKIPPED)
            survivor++;
        origins[list->at[i]] = survivor++;
    }
    return origins;
}

void act_columns_remove(void)
{
    const column_set set = pick_columns();
    const size_t length = below(set.records / (one_in(3) ? 1 : 4) + 1);
    int64_t *records = pick_distinct(length, set.records);
    const bool in_buffer = pick_in_buffer(length);
    const bool is_bad = length > 1 && !world.plan.checking && one_in(8);
    if (is_bad && in_buffer && one_in(2))
        spoil_some(records, length, set.records);
    else if (is_bad)
        records[1 + below(length - 1)] = records[0];
    const shape list = make_list(&set, records, length, in_buffer);
    size_t *origins = temporary(set.records * sizeof *origins);
    for (size_t i = 0; i < set.records; i++)
        origins[i] = SKIPPED;
    if (is_bad && !in_buffer)
        must_refuse(CM_ERROR_INVALID);
    rearrange(&set, cm_columns_remove, &list,
              is_bad ? origins : origins_after_removal(&list, set.records), set.records - length,
              is_bad && in_buffer);
}
