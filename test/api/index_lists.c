#include "shapes.h"

#include <suite.h>

static const uint32_t tens[] = {0, 10, 20, 30, 40, 50, 60, 70};

static cm_buffer *new_tens(void)
{
    return new_placed((const uint8_t *)tens, sizeof tens, ON_DEVICE);
}

SUITE_TEST(a_host_list_is_read_before_the_call_returns)
{
    cm_stream stream = new_stream();
    int32_t *indices = (int32_t *)new_copy(CM_MEMORY_PINNED, (int32_t[]){7, 0, 7}, 12);
    cm_buffer *picked = new_buffer(12);
    cm_buffer *source = new_tens();
    assert_ok(cm_buffer_copy(picked, cm_all(), source, cm_indexed(indices, 4, 3, 4), busy(stream)));
    memset(indices, 0, 12);
    assert_holds(picked, ((uint32_t[]){70, 0, 70}));
}

SUITE_TEST(a_host_index_out_of_range_refuses_the_whole_call)
{
    const int64_t bad[] = {8, -1, INT64_MAX, INT64_MIN, (int64_t)1 << 62, (int64_t)1 << 32};
    cm_buffer *buffer = new_tens();
    foreach (index, bad) {
        cm_region records = cm_indexed((int64_t[]){1, *index}, 8, 2, 4);
        assert_status(CM_ERROR_RANGE, cm_buffer_fill(buffer, records, "x", 1, NULL));
    }
    cm_region from_one = cm_indexed((int32_t[]){8, 0}, 4, 2, 4);
    from_one.index_base = 1;
    assert_status(CM_ERROR_RANGE, cm_buffer_fill(buffer, from_one, "x", 1, NULL));
    assert_holds(buffer, tens);
}

SUITE_TEST(an_index_buffer_is_read_in_stream_order)
{
    cm_stream other = new_stream();
    cm_buffer *list = new_words(8, 1, CM_HOST);
    cm_buffer *picked = new_buffer(8);
    cm_buffer *source = new_tens();
    device_add(list, cm_all(), 2, new_stream());
    assert_ok(cm_buffer_copy(picked, cm_all(), source, cm_indexed_by(list, 4, 2, 4), busy(other)));
    assert_ok(cm_buffer_fill(list, cm_all(), "", 1, new_stream()));
    assert_words(list, cm_all(), 0);
    drop(list);
    assert_words(picked, cm_all(), 30);
}

SUITE_TEST(a_skipped_target_index_is_counted)
{
    cm_buffer *buffer = new_tens();
    uint64_t before = cm_count(NULL, CM_COUNT_SKIPPED_INDICES);
    const int64_t indices[] = {8, 2, -1, INT64_MAX, 7, (int64_t)1 << 62};
    cm_region records = with_index_buffer(cm_indexed(indices, 8, 6, 4));
    assert_ok(cm_buffer_write(buffer, records, (uint32_t[]){1, 2, 3, 4, 5, 6}, NULL));
    assert_status(CM_ERROR_RANGE, cm_buffer_wait(buffer, cm_all()));
    assert_holds(buffer, ((uint32_t[]){0, 10, 2, 30, 40, 50, 60, 5}));
    assert_int_equal(cm_count(buffer, CM_COUNT_SKIPPED_INDICES), 4);
    assert_int_equal(cm_count(NULL, CM_COUNT_SKIPPED_INDICES) - before, 4);
}

SUITE_TEST(a_skipped_source_index_leaves_its_target_record_alone)
{
    const uint32_t old[] = {1, 2, 3, 4};
    const uint32_t expected[] = {50, 2, 3, 10};
    cm_buffer *source = new_tens();
    cm_region records = with_index_buffer(cm_indexed((int32_t[]){5, -7, 8, 1}, 4, 4, 4));
    for (cm_memory_kind kind = CM_MEMORY_PAGEABLE; kind <= CM_MEMORY_DEVICE; kind++) {
        note("memory %d", kind);
        uint8_t *target = new_copy(kind, old, sizeof old);
        const bool is_queued = kind == CM_MEMORY_DEVICE;
        assert_status(is_queued ? CM_OK : CM_ERROR_RANGE,
                      cm_buffer_read(source, records, target, NULL));
        assert_status(is_queued ? CM_ERROR_RANGE : CM_OK, cm_buffer_wait(source, cm_all()));
        assert_bytes_at(target, expected, sizeof expected);
    }
    for (placement where = ON_HOST; where <= ON_BOTH; where++) {
        note("placement %d", where);
        cm_buffer *target = new_placed((const uint8_t *)old, sizeof old, where);
        assert_ok(cm_buffer_copy(target, cm_all(), source, records, NULL));
        assert_status(CM_ERROR_RANGE, cm_buffer_wait(target, cm_all()));
        assert_holds(target, expected);
    }
    note("within one buffer");
    assert_ok(cm_buffer_copy(source, cm_range(0, 16), source, records, NULL));
    assert_status(CM_ERROR_RANGE, cm_buffer_wait(source, cm_all()));
    assert_holds(source, ((uint32_t[]){50, 10, 20, 10, 40, 50, 60, 70}));
}

SUITE_TEST(an_index_buffer_bounds_the_region_from_its_offset_to_the_end)
{
    cm_buffer *buffer = new_words(400, 1, CM_HOST);
    cm_region records = cm_indexed_by(new_words(4, 0, CM_HOST), 4, 1, 4);
    records.offset = 100;
    assert_ok(cm_buffer_fill(buffer, records, "x", 1, NULL));
    assert_state(buffer, cm_range(0, 100), CM_STATE_HOST_NEWER);
    assert_state(buffer, cm_range(396, 4), CM_STATE_DEVICE_NEWER);
    assert_words(buffer, cm_range(104, 296), 1);
}

SUITE_TEST(an_index_buffer_makes_a_device_side)
{
    cm_buffer *buffer = new_buffer_with(400, CM_BUFFER_LAZY_DEVICE);
    cm_region records = cm_indexed_by(new_words(4, 3, CM_HOST), 4, 1, 4);
    assert_ok(cm_buffer_fill(buffer, records, &(uint32_t){9}, 4, NULL));
    assert_true(cm_buffer_has_side(buffer, CM_DEVICE));
    assert_words(buffer, cm_range(12, 4), 9);
}

SUITE_TEST(a_view_can_hold_the_list_and_bounds_the_indices)
{
    cm_buffer *lists = new_placed((const uint8_t *)(int32_t[]){0, 1, 4}, 12, ON_HOST);
    cm_buffer *buffer = new_tens();
    cm_region records = cm_indexed_by(new_view(lists, cm_range(4, 8)), 4, 2, 4);
    assert_ok(cm_buffer_fill(new_view(buffer, cm_range(8, 16)), records, "", 1, NULL));
    assert_status(CM_ERROR_RANGE, cm_buffer_wait(buffer, cm_all()));
    assert_holds(buffer, ((uint32_t[]){0, 10, 20, 0, 40, 50, 60, 70}));
}

SUITE_TEST(an_index_buffer_must_be_long_enough_and_not_being_written)
{
    cm_buffer *buffer = new_tens();
    cm_buffer *list = new_words(8, 1, CM_HOST);
    assert_status(CM_ERROR_RANGE,
                  cm_buffer_fill(buffer, cm_indexed_by(list, 4, 3, 4), "", 1, NULL));
    open_host(list, cm_all(), CM_READ_WRITE);
    assert_status(CM_ERROR_BUSY, cm_buffer_fill(buffer, cm_indexed_by(list, 4, 1, 4), "", 1, NULL));
    assert_holds(buffer, tens);
}

SUITE_TEST(an_access_that_is_open_on_the_list_is_not_blamed_on_the_buffer)
{
    cm_buffer *buffer = new_named_buffer("field", 8), *list = new_words(4, 0, CM_HOST);
    open_host(list, cm_all(), CM_READ_WRITE);
    assert_status(CM_ERROR_BUSY, cm_buffer_fill(buffer, cm_indexed_by(list, 4, 1, 4), "", 1, NULL));
    assert_message_has("(\"field\"): index buffer: a CM_READ_WRITE access is open");
}
