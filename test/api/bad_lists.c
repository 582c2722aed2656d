/* A kernel that finds its index buffer bad fails the next host use of what it wrote, once. */
#include "batches.h"
#include "shapes.h"

#include <suite.h>

enum {
    RECORDS = 5,
    SIZE = 4 * RECORDS
};

static const uint32_t tens[RECORDS] = {10, 20, 30, 40, 50}, ones[RECORDS] = {1, 2, 3, 4, 5};

static cm_stream start(void)
{
    restart_with("check", "0");
    return new_stream();
}

static cm_buffer *new_records(const uint32_t *words, uint32_t flags)
{
    cm_buffer *buffer = new_buffer_with(SIZE, flags);
    assert_ok(cm_buffer_write(buffer, cm_all(), words, NULL));
    return buffer;
}

static cm_region pair(int32_t first, int32_t second)
{
    return with_index_buffer(cm_indexed((int32_t[]){first, second}, 4, 2, 4));
}

typedef enum host_use {
    ACQUIRE,
    ACQUIRE_TO_WRITE,
    SNAPSHOT,
    READ,
    WAIT,
    DOWNLOAD,
    UPLOAD,
    HOST_USES
} host_use;

static cm_status use(cm_buffer *buffer, host_use how)
{
    const cm_intent intents[] = {CM_READ, CM_READ_WRITE, CM_SNAPSHOT};
    uint32_t seen[RECORDS];
    switch (how) {
    case READ:
        return cm_buffer_read(buffer, cm_all(), seen, NULL);
    case WAIT:
        return cm_buffer_wait(buffer, cm_all());
    case DOWNLOAD:
        return cm_buffer_device_to_host(buffer, cm_all(), NULL);
    case UPLOAD:
        return cm_buffer_host_to_device(buffer, cm_all(), NULL);
    default:
        return try_acquire(buffer, CM_HOST, cm_all(), intents[how], NULL);
    }
}

static void assert_fails_once(cm_buffer *buffer, host_use how, const char *cause)
{
    assert_status(CM_ERROR_RANGE, use(buffer, how));
    assert_message_has("index buffer", cause);
    for (host_use next = 0; next < HOST_USES; next++)
        assert_ok(use(buffer, next));
}

SUITE_TEST(a_bad_remove_fails_each_column_once)
{
    for (int round = 0; round < 3 * HOST_USES; round++) {
        const int32_t second = (int32_t[]){1, 99, -1}[round % 3];
        note("round %d", round);
        cm_stream stream = start();
        const cm_column columns[] = {{new_records(tens, 0), 4},
                                     {new_records(ones, CM_BUFFER_LAZY_DEVICE), 4},
                                     {new_records(ones, CM_BUFFER_SINGLE_COPY), 4}};
        const cm_region list = pair(1, second);
        assert_ok(cm_columns_remove(columns, 3, list, busy(stream)));
        foreach (column, columns)
            assert_fails_once(column->buffer, round / 3, second == 1 ? "repeated" : "out of range");
        assert_ok(use(list.index_buffer, WAIT));
        release_owned();
    }
}

SUITE_TEST(a_bad_select_fails_each_column_once_and_leaves_a_record_of_zeros)
{
    for (int round = 0; round < 2 * HOST_USES; round++) {
        note("round %d", round);
        cm_stream stream = start();
        const cm_column columns[] = {{new_records(tens, 0), 4}, {new_records(tens, 0), 4}};
        pointer_of(columns[1].buffer, CM_DEVICE);
        assert_ok(cm_columns_select(columns, 2, pair(round % 2 ? RECORDS : -1, 3), busy(stream)));
        foreach (column, columns) {
            assert_fails_once(column->buffer, round / 2, "out of range");
            assert_holds(column->buffer, ((uint32_t[]){0, 40}));
        }
        release_owned();
    }
}

SUITE_TEST(a_bad_list_fails_columns_that_are_unwritten_or_left_empty)
{
    cm_stream stream = start();
    const cm_column unwritten[] = {{new_buffer(SIZE), 4}, {new_buffer(SIZE), 4}},
                    emptied = {new_words(8, 1, CM_DEVICE), 4};
    assert_ok(cm_columns_remove(&unwritten[0], 1, pair(1, 1), stream));
    assert_ok(cm_columns_select(&unwritten[1], 1, pair(1, 99), stream));
    assert_ok(cm_columns_remove(&emptied, 1, pair(1, 99), stream));
    assert_ok(cm_stream_synchronize(stream));
    assert_fails_once(unwritten[0].buffer, ACQUIRE, "repeated");
    assert_fails_once(unwritten[1].buffer, ACQUIRE, "out of range");
    assert_fails_once(emptied.buffer, WAIT, "out of range");
}

SUITE_TEST(a_select_may_repeat_an_index)
{
    cm_stream stream = start();
    const cm_column column = {new_records(tens, 0), 4};
    assert_ok(cm_columns_select(&column, 1, pair(1, 1), stream));
    assert_words(column.buffer, cm_all(), 20);
}

typedef enum call {
    FILL,
    WRITE,
    COPY,
    TRANSFER_TO_HOST,
    TRANSFER_TO_DEVICE,
    BATCH,
    PLAN,
    BATCH_OF_SUMS,
    PLAN_OF_SUMS,
    CALLS
} call;

static cm_status make_call(call which, cm_copy copy, cm_stream stream)
{
    switch (which) {
    case FILL:
        return cm_buffer_fill(copy.target, copy.target_region, ones, 4, stream);
    case WRITE:
        return cm_buffer_write(copy.target, copy.target_region, ones, stream);
    case COPY:
        return cm_buffer_copy(copy.target, copy.target_region, copy.source, copy.source_region,
                              stream);
    case TRANSFER_TO_HOST:
    case TRANSFER_TO_DEVICE:
        return cm_buffer_transfer(copy.target, which == TRANSFER_TO_HOST ? CM_HOST : CM_DEVICE,
                                  copy.target_region, copy.source, CM_DEVICE, copy.source_region,
                                  stream);
    default:
        copy.combine = which >= BATCH_OF_SUMS ? CM_COMBINE_SUM : CM_COMBINE_REPLACE;
        copy.type = CM_TYPE_UINT32;
        return do_batch(which == PLAN || which == PLAN_OF_SUMS ? PLANNED : ONCE, &copy, 1, stream);
    }
}

/* The list's first index stands for record 0, and its second is skipped. */
static void call_with(cm_region list, call which, bool gathers, uint32_t flags, host_use how,
                      bool is_bad)
{
    cm_buffer *target = new_records(tens, flags), *source = new_records(ones, flags);
    const cm_copy copy = {target, gathers ? cm_range(0, 8) : list, source,
                          gathers ? list : cm_range(0, 8)};
    assert_ok(make_call(which, copy, busy(new_stream())));
    assert_ok(try_acquire(target, CM_DEVICE, cm_all(), CM_READ, NULL));
    assert_ok(use(source, WAIT));
    assert_ok(use(list.index_buffer, WAIT));
    if (is_bad)
        assert_fails_once(target, how, "out of range");
    assert_holds(target, ((uint32_t[]){which >= BATCH_OF_SUMS ? 11 : 1, 20, 30, 40, 50}));
    assert_int_equal(cm_count(gathers ? source : target, CM_COUNT_SKIPPED_INDICES), 1);
}

static void call_every_way(int64_t second, size_t index_size, uint16_t base, bool is_bad)
{
    const uint32_t flags[] = {0, CM_BUFFER_LAZY_DEVICE, CM_BUFFER_SINGLE_COPY,
                              CM_BUFFER_LAZY_DEVICE | CM_BUFFER_PAGEABLE};
    const int64_t wide[] = {base, second};
    const int32_t narrow[] = {base, (int32_t)second};
    host_use how = 0;
    for (call which = 0; which < CALLS; which++)
        for (int gathers = 0; gathers <= (which >= COPY); gathers++)
            foreach (flag, flags) {
                note("index %lld from %d, call %d, gathers %d, flags %u, use %d", (long long)second,
                     base, which, gathers, *flag, how);
                cm_region list = with_index_buffer(cm_indexed(
                    index_size == 4 ? (const void *)narrow : (const void *)wide, index_size, 2, 4));
                list.index_base = base;
                call_with(list, which, gathers, *flag, how, is_bad);
                how = (how + 1) % HOST_USES;
                release_owned();
            }
}

SUITE_TEST(an_index_past_the_end_fails_the_target_of_any_call)
{
    restart_with("check", "0");
    call_every_way(RECORDS, 4, 0, true);
    call_every_way(RECORDS + 1, 8, 1, true);
    call_every_way(INT32_MAX, 4, 1, true);
    call_every_way(INT64_MAX, 8, 0, true);
}

SUITE_TEST(an_index_below_the_base_pads_the_list_of_any_call)
{
    for (int checks = 0; checks < 2; checks++) {
        restart_with("check", checks ? "1" : "0");
        call_every_way(-1, 4, 0, false);
        call_every_way(0, 4, 1, false);
        call_every_way(INT64_MIN, 8, 1, false);
    }
}

SUITE_TEST(a_read_to_the_host_fails_itself_and_one_to_the_device_fails_its_source)
{
    cm_stream stream = start();
    for (int round = 0; round < 3 * PLACEMENTS; round++) {
        const cm_memory_kind kind = round % 3;
        note("round %d", round);
        cm_buffer *source = new_placed((const uint8_t *)tens, SIZE, round / 3);
        uint8_t *seen = new_copy(kind, ones, 8);
        assert_status(kind == CM_MEMORY_DEVICE ? CM_OK : CM_ERROR_RANGE,
                      cm_buffer_read(source, pair(RECORDS, 0), seen, busy(stream)));
        assert_status(kind == CM_MEMORY_DEVICE ? CM_ERROR_RANGE : CM_OK, use(source, WAIT));
        assert_bytes_at(seen, ((uint32_t[]){1, 10}), 8);
        assert_holds(source, tens);
    }
}

SUITE_TEST(a_blocking_mirror_transfer_fails_itself)
{
    cm_stream stream = start();
    for (int round = 0; round < 4; round++) {
        const bool downloads = round & 1;
        note("round %d", round);
        cm_buffer *buffer =
            new_placed((const uint8_t *)tens, SIZE, downloads ? ON_DEVICE : ON_HOST);
        if (round & 2)
            pointer_of(buffer, downloads ? CM_DEVICE : CM_HOST);
        assert_status(CM_ERROR_RANGE,
                      (downloads ? cm_buffer_device_to_host
                                 : cm_buffer_host_to_device)(buffer, pair(0, RECORDS), stream));
        assert_holds(buffer, tens);
    }
}

SUITE_TEST(a_batch_fails_only_the_targets_of_its_bad_lists_at_each_run)
{
    for (uint32_t flags = 0; flags <= CM_BUFFER_PAGEABLE; flags += CM_BUFFER_PAGEABLE) {
        cm_stream stream = start();
        cm_buffer *source = new_buffer_with(SIZE, flags), *good = new_buffer(8),
                  *bad = new_words(8, 1, CM_DEVICE);
        place(source, (const uint8_t *)tens, ON_HOST);
        const cm_region list = pair(0, RECORDS);
        cm_plan *plan = new_plan(
            (cm_copy[]){{good, cm_all(), source, pair(0, 1)}, {bad, cm_all(), source, list}}, 2);
        for (int run = 0; run < 2; run++) {
            assert_ok(cm_plan_run(plan, stream));
            assert_holds(good, tens);
            assert_fails_once(bad, READ, "out of range");
        }
        host_set(list.index_buffer, cm_range(4, 4), 1);
        assert_ok(cm_plan_run(plan, stream));
        assert_holds(bad, tens);
        release_owned();
    }
}

static cm_buffer *new_failed(cm_stream stream)
{
    cm_buffer *buffer = new_records(tens, 0);
    assert_ok(cm_buffer_fill(buffer, pair(RECORDS, -1), "", 1, busy(stream)));
    return buffer;
}

SUITE_TEST(the_failure_follows_the_contents_through_a_swap)
{
    cm_buffer *first = new_failed(start()), *second = new_records(ones, 0);
    assert_ok(cm_buffer_swap(first, second));
    assert_holds(first, ones);
    drop(first);
    assert_fails_once(second, ACQUIRE, "out of range");
    assert_holds(second, tens);
}

SUITE_TEST(the_failure_outlasts_a_move_and_shows_through_a_view)
{
    cm_stream stream = start();
    cm_buffer *buffer = new_failed(stream);
    assert_ok(cm_buffer_reserve(buffer, MIB, stream));
    assert_ok(cm_buffer_evict(buffer, CM_DEVICE, stream));
    assert_fails_once(new_view(buffer, cm_range(0, 4)), ACQUIRE, "out of range");
    assert_holds(buffer, tens);
}

SUITE_TEST(a_failed_acquire_opens_and_changes_nothing)
{
    cm_stream stream = start();
    cm_buffer *buffer = new_failed(stream);
    assert_ok(cm_stream_synchronize(stream));
    assert_status(CM_ERROR_RANGE, try_acquire(buffer, CM_HOST, cm_all(), CM_OVERWRITE, NULL));
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ_WRITE, NULL));
    assert_holds(buffer, tens);
}

/* As in a halo exchange: gather, copy to a message, and drop. */
SUITE_TEST(a_failure_that_outlives_its_buffer_meets_the_next_host_use)
{
    cm_stream stream = start();
    for (host_use how = 0; how < HOST_USES; how++) {
        note("use %d", how);
        cm_buffer *gathered = new_failed(stream), *message = new_records(ones, 0);
        assert_ok(cm_buffer_copy(message, cm_all(), gathered, cm_all(), stream));
        drop(gathered);
        assert_ok(cm_stream_synchronize(stream));
        assert_fails_once(message, how, "since dropped");
    }
}

SUITE_TEST(a_failure_that_was_reported_ends_with_its_buffer)
{
    cm_stream stream = start();
    for (int round = 0; round < 40; round++) {
        cm_buffer *first = new_failed(stream), *second = new_failed(stream);
        assert_ok(cm_stream_synchronize(stream));
        assert_status(CM_ERROR_RANGE, use(first, WAIT));
        drop(first);
        drop(second);
        assert_holds(new_records(tens, 0), tens);
    }
}
