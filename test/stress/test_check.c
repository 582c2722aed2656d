/* Checking mode finds each mistake that it promises to. The model test shows that it finds none in
 * correct programs. */
#include <checked_field.h>
#include <suite.h>

enum {
    SIZE = 1000,
    POISON = 0xFF
};

#define assert_reported(call, offset)                                                              \
    (assert_status(CM_ERROR_CHECK, call), assert_message_has("field", "offset " #offset))

static uint8_t bytes[SIZE];

static void start_with_a_field(void)
{
    start_checking();
    field = new_named_buffer("field", SIZE);
}

static cm_access acquire(cm_side side, cm_region range, cm_intent intent)
{
    cm_access access;
    assert_ok(acquire_on(field, side, range, intent, stream, &access));
    return access;
}

/* An access's pointer, kept past its release as a faulty program would. */
static uint8_t *leaked_pointer_to(cm_side side, size_t size)
{
    cm_access access = acquire(side, cm_range(0, size), CM_READ);
    uint8_t *pointer = access.data;
    assert_ok(cm_release(&access));
    return pointer;
}

static uint8_t *leaked_pointer(cm_side side)
{
    return leaked_pointer_to(side, SIZE);
}

static void set_byte(cm_side side, void *data, size_t offset, uint8_t byte)
{
    uint8_t *at = (uint8_t *)data + offset;
    if (side == CM_HOST)
        *at = byte;
    else
        kernel_transform(stream, at, cm_range(0, 1), 0, byte);
}

static void assert_bytes(const uint8_t *memory, size_t begin, size_t end, uint8_t expected)
{
    assert_ok(cm_stream_synchronize(stream));
    assert_ok(cm_buffer_wait(field, cm_all()));
    assert_ok(cm_memcpy(bytes, memory + begin, end - begin, CM_COPY_DEFAULT));
    for (size_t i = begin; i < end; i++)
        if (bytes[i - begin] != expected)
            fail_msg("byte %zu is %#x, not %#x", i, bytes[i - begin], expected);
}

SUITE_TEST(unwritten_bytes_are_poisoned_on_both_sides_until_they_are_read)
{
    start_with_a_field();
    fill(cm_range(0, 100), 7);
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        const uint8_t *memory = leaked_pointer_to(side, 100);
        assert_bytes(memory, 0, 100, 7);
        assert_bytes(memory, 100, SIZE, POISON);
    }
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        assert_bytes(leaked_pointer(side), 100, SIZE, 0);
}

SUITE_TEST(bytes_that_a_resize_brings_back_are_poisoned)
{
    start_with_a_field();
    fill(cm_all(), 7);
    leaked_pointer(CM_HOST);
    assert_ok(cm_buffer_resize(field, 100, stream));
    assert_ok(cm_buffer_resize(field, SIZE, stream));
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        assert_bytes(leaked_pointer_to(side, 100), 100, SIZE, POISON);
}

SUITE_TEST(stale_bytes_are_poisoned_on_both_sides)
{
    start_with_a_field();
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        fill(cm_all(), 7);
        const uint8_t *memory = leaked_pointer(side);
        cm_access other =
            acquire(side == CM_HOST ? CM_DEVICE : CM_HOST, cm_range(200, 100), CM_READ_WRITE);
        assert_ok(cm_release(&other));
        assert_bytes(memory, 0, 200, 7);
        assert_bytes(memory, 200, 300, POISON);
        assert_bytes(memory, 300, SIZE, 7);
    }
}

SUITE_TEST(an_exposed_side_is_not_poisoned)
{
    start_with_a_field();
    fill(cm_all(), 7);
    assert_ok(cm_buffer_device_to_host(field, cm_all(), stream));
    const uint8_t *shadow = pointer_of(field, CM_HOST);
    cm_access access = acquire(CM_DEVICE, cm_all(), CM_READ_WRITE);
    assert_ok(cm_release(&access));
    assert_bytes(shadow, 0, SIZE, 7);
}

SUITE_TEST(bytes_under_a_snapshot_are_not_poisoned)
{
    start_with_a_field();
    fill(cm_all(), 7);
    cm_access snapshot = acquire(CM_HOST, cm_range(100, 100), CM_SNAPSHOT);
    fill(cm_all(), 8);
    assert_bytes(snapshot.data, 0, 100, 7);
    assert_ok(cm_release(&snapshot));
}

SUITE_TEST(a_write_through_a_read_access_is_reported)
{
    start_with_a_field();
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        fill(cm_all(), 7);
        cm_access access = acquire(side, cm_range(100, 200), CM_READ);
        set_byte(side, access.data, 23, 8);
        assert_reported(cm_release(&access), 123);
        assert_null(access.data);
    }
}

SUITE_TEST(a_write_through_a_read_access_is_reported_on_an_exposed_side_too)
{
    start_with_a_field();
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        fill(cm_all(), 7);
        uint8_t *memory = pointer_of(field, side);
        cm_access access = acquire(side, cm_range(100, 200), CM_READ);
        set_byte(side, memory, 99, 8);
        set_byte(side, access.data, 23, 8);
        assert_reported(cm_release(&access), 123);

        access = acquire(side, cm_range(100, 200), CM_READ);
        cm_access writer = acquire(side, cm_range(150, 10), CM_READ_WRITE);
        set_byte(side, writer.data, 0, 9);
        assert_ok(cm_release(&writer));
        assert_ok(cm_release(&access));
    }
}

SUITE_TEST(a_write_through_a_snapshot_is_reported)
{
    start_with_a_field();
    fill(cm_all(), 7);
    cm_access access = acquire(CM_HOST, cm_all(), CM_SNAPSHOT);
    set_byte(CM_HOST, access.data, 999, 8);
    assert_reported(cm_release_all(&access, 1), 999);
}

SUITE_TEST(a_write_between_the_rows_of_a_read_is_not_reported)
{
    start_with_a_field();
    fill(cm_all(), 7);
    cm_access left = acquire(CM_DEVICE, cm_rect(0, 10, 10, 100), CM_READ);
    cm_access right = acquire(CM_DEVICE, cm_rect(10, 90, 10, 100), CM_READ_WRITE);
    set_byte(CM_DEVICE, right.data, 105, 8);
    assert_ok(cm_release(&right));
    assert_ok(cm_release(&left));
}

SUITE_TEST(a_write_past_the_end_is_reported_once)
{
    start_with_a_field();
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_access access = acquire(side, cm_all(), CM_OVERWRITE);
        set_byte(side, access.data, SIZE, 0);
        assert_reported(cm_release(&access), 1000);
        access = acquire(side, cm_all(), CM_OVERWRITE);
        set_byte(side, access.data, SIZE + 63, 0);
        assert_reported(cm_release(&access), 1063);
        access = acquire(side, cm_all(), CM_OVERWRITE);
        assert_ok(cm_release(&access));
    }
}

SUITE_TEST(the_end_follows_a_resize)
{
    start_with_a_field();
    assert_ok(cm_buffer_resize(field, 500, stream));
    cm_access access = acquire(CM_DEVICE, cm_all(), CM_OVERWRITE);
    set_byte(CM_DEVICE, access.data, 500, 0);
    assert_reported(cm_release(&access), 500);
    assert_ok(cm_buffer_resize(field, 4096, stream));
    access = acquire(CM_DEVICE, cm_all(), CM_OVERWRITE);
    set_byte(CM_DEVICE, access.data, 4096, 0);
    assert_reported(cm_release(&access), 4096);
}

SUITE_TEST(an_explicit_transfer_reports_a_write_past_the_end)
{
    start_with_a_field();
    memset(pointer_of(field, CM_HOST), 7, SIZE + 1);
    assert_reported(cm_buffer_host_to_device(field, cm_all(), stream), 1000);
    set_byte(CM_DEVICE, pointer_of(field, CM_DEVICE), SIZE + 5, 0);
    assert_reported(cm_buffer_device_to_host(field, cm_all(), stream), 1005);
}

SUITE_TEST(reading_only_unwritten_bytes_is_reported)
{
    start_with_a_field();
    fill(cm_range(0, 100), 7);
    const cm_region unwritten = cm_range(400, 100);
    cm_access access;
    assert_reported(cm_buffer_acquire_host(field, unwritten, CM_READ, &access), 400);
    assert_reported(cm_buffer_acquire_host(field, unwritten, CM_SNAPSHOT, &access), 400);
    assert_reported(cm_buffer_acquire_device(field, unwritten, CM_READ, stream, &access), 400);
    assert_reported(cm_acquire_all(&(cm_request){field, CM_READ, unwritten}, 1, stream, &access),
                    400);
    assert_reported(cm_buffer_read(field, unwritten, bytes, stream), 400);
    assert_reported(cm_buffer_copy(field, cm_range(0, 100), field, unwritten, stream), 400);
}

SUITE_TEST(updating_cloning_or_partly_reading_unwritten_bytes_is_fine)
{
    start_with_a_field();
    cm_buffer *clone = NULL;
    assert_ok(cm_buffer_clone(field, stream, &clone));
    cm_buffer_decref(clone);
    cm_access access = acquire(CM_DEVICE, cm_range(0, 1), CM_READ_WRITE);
    assert_ok(cm_release(&access));
    assert_ok(cm_buffer_read(field, cm_all(), bytes, stream));
}

SUITE_TEST(a_transfer_that_overwrites_newer_bytes_is_reported)
{
    start_with_a_field();
    pointer_of(field, CM_HOST);
    cm_access access = acquire(CM_DEVICE, cm_range(300, 10), CM_OVERWRITE);
    set_byte(CM_DEVICE, access.data, 0, 8);
    assert_ok(cm_release(&access));
    assert_ok(cm_buffer_host_to_device(field, cm_range(0, 300), stream));
    assert_reported(cm_buffer_host_to_device(field, cm_all(), stream), 300);
    assert_ok(cm_buffer_read(field, cm_range(300, 1), bytes, stream));
    assert_int_equal(bytes[0], 8);

    pointer_of(field, CM_DEVICE);
    assert_ok(cm_buffer_mark_modified(field, cm_range(700, 10), CM_HOST, NULL));
    assert_reported(cm_buffer_device_to_host(field, cm_all(), stream), 700);
}

SUITE_TEST(a_sparse_fill_of_both_sides_makes_neither_newer)
{
    start_with_a_field();
    memset(pointer_of(field, CM_HOST), 1, SIZE);
    fill(cm_rect(0, 1, 10, 10), 7);
    assert_ok(cm_buffer_host_to_device(field, cm_all(), stream));
}

SUITE_TEST(a_kernel_may_read_what_it_first_writes)
{
    start_with_a_field();
    const cm_request requests[] = {{field, CM_READ_WRITE, cm_all()}, {field, CM_READ, cm_all()}};
    cm_access accesses[2];
    assert_ok(cm_acquire_all(requests, 2, stream, accesses));
    set_byte(CM_DEVICE, accesses[0].data, 0, 8);
    assert_ok(cm_release_all(accesses, 2));
}

static cm_buffer *list_of(const int32_t indices[4])
{
    cm_buffer *list = NULL;
    assert_ok(cm_buffer_create(4 * sizeof *indices, NULL, &list));
    assert_ok(cm_buffer_write(list, cm_all(), indices, stream));
    return list;
}

SUITE_TEST(a_repeated_index_of_an_index_buffer_is_reported_in_a_target_only)
{
    start_with_a_field();
    fill(cm_all(), 7);
    cm_buffer *list = own_buffer(list_of((const int32_t[]){9, 5, 2, 5}));
    const cm_region region = cm_indexed_by(list, 4, 4, 8);
    assert_ok(cm_buffer_read(field, region, bytes, stream));
    assert_reported(cm_buffer_write(field, region, bytes, stream), 40);
    assert_reported(cm_buffer_copy(field, region, field, cm_range(500, 32), stream), 40);
}

SUITE_TEST(an_index_buffer_is_checked_as_its_unfinished_kernel_leaves_it)
{
    start_with_a_field();
    fill(cm_all(), 7);
    for (int is_declared = 0; is_declared < 2; is_declared++) {
        note("declared %d", is_declared);
        cm_buffer *list = own_buffer(list_of((const int32_t[]){0, 1, 2, 1}));
        assert_ok(cm_buffer_prefetch(list, cm_all(), CM_DEVICE, stream));
        void *indices = pointer_of(list, CM_DEVICE);
        cm_stream writer = is_declared ? new_stream() : stream;
        kernel_set(busy(writer), indices, 4, 5);
        if (is_declared)
            assert_ok(cm_buffer_mark_modified(list, cm_all(), CM_DEVICE, writer));
        cm_buffer *target = new_buffer(SIZE);
        assert_status(CM_ERROR_CHECK,
                      cm_buffer_fill(target, cm_indexed_by(list, 4, 4, 256), "", 1, stream));
    }
}

SUITE_TEST(a_host_list_may_repeat_a_target_index)
{
    start_with_a_field();
    const cm_region target = cm_indexed((const int32_t[]){9, 5, 2, 5}, 4, 4, 1);
    assert_ok(cm_buffer_write(field, target, "abcd", stream));
    assert_ok(cm_buffer_write(field, cm_range(500, 4), "efgh", stream));
    assert_ok(cm_buffer_read(field, target, bytes, stream));
    assert_memory_equal(bytes, "adcd", 4);
    assert_ok(cm_buffer_copy(field, target, field, cm_range(500, 4), stream));
    assert_ok(cm_buffer_read(field, target, bytes, stream));
    assert_memory_equal(bytes, "ehgh", 4);
    assert_ok(cm_memcpy_async(bytes, target, "ijkl", cm_all(), CM_COPY_DEFAULT, stream));
    assert_int_equal(bytes[5], 'l');
}

SUITE_TEST(a_fill_may_repeat_an_index)
{
    start_with_a_field();
    const int32_t indices[] = {9, 5, 2, 5};
    const cm_region regions[] = {cm_indexed(indices, 4, 4, 8),
                                 cm_indexed_by(own_buffer(list_of(indices)), 4, 4, 8)};
    foreach (region, regions) {
        fill(cm_all(), 7);
        fill(*region, 8);
        assert_ok(cm_buffer_read(field, cm_all(), bytes, stream));
        for (size_t i = 0; i < SIZE; i++)
            assert_int_equal(bytes[i], i / 8 == 2 || i / 8 == 5 || i / 8 == 9 ? 8 : 7);
    }
}

SUITE_TEST(a_skipped_index_is_reported)
{
    start_with_a_field();
    fill(cm_all(), 7);
    cm_buffer *list = list_of((const int32_t[]){9, 5, 125, 2});
    const cm_region region = cm_indexed_by(list, 4, 4, 8);
    assert_status(CM_ERROR_CHECK, cm_buffer_read(field, region, bytes, stream));
    assert_message_has("field", "offset ", "125");
    assert_status(CM_ERROR_CHECK, cm_buffer_write(field, region, bytes, stream));
    assert_message_has("field", "offset ", "125");
    cm_buffer_decref(list);
}

SUITE_TEST(use_of_a_freed_buffer_is_reported)
{
    start_with_a_field();
    cm_buffer *freed = NULL;
    assert_ok(cm_buffer_create(SIZE, &(cm_buffer_options){.name = "gone"}, &freed));
    cm_buffer_decref(freed);
    fill(cm_all(), 7);
    cm_access access;
    cm_buffer *made = NULL;
    assert_status(CM_ERROR_CHECK, cm_buffer_acquire_host(freed, cm_all(), CM_READ, &access));
    assert_message_has("gone", "freed");
    assert_status(CM_ERROR_CHECK, cm_buffer_copy(field, cm_all(), freed, cm_all(), stream));
    assert_status(CM_ERROR_CHECK,
                  cm_buffer_read(field, cm_indexed_by(freed, 4, 1, 1), bytes, NULL));
    assert_status(CM_ERROR_CHECK,
                  try_acquire(field, CM_DEVICE, cm_indexed_by(freed, 4, 1, 1), CM_READ, stream));
    assert_message_has("the index buffer \"gone\" was already freed");
    assert_status(CM_ERROR_CHECK, cm_buffer_resize(freed, 1, stream));
    assert_status(CM_ERROR_CHECK, cm_buffer_swap(field, freed));
    assert_status(CM_ERROR_CHECK, cm_buffer_view(freed, cm_all(), &made));
    assert_status(CM_ERROR_CHECK, cm_buffer_clone(freed, stream, &made));
}
