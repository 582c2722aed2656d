/* SkePU's DeviceMemPointer_CU. */
#include "porting.h"

enum {
    ROWS = 4,
    COLS = 16,
    ROW_BYTES = COLS * WORD
};

static uint32_t array[WORDS];

static cm_buffer *device_copy(uint32_t *start, size_t count, int device)
{
    set_sequence(array, WORDS, 100);
    cm_buffer *b;
    cm_buffer_options options = {.flags = CM_BUFFER_ON_DEVICE, .device = device};
    assert_ok(cm_buffer_wrap(CM_HOST, start, count * WORD, NULL, NULL, &options, &b));
    return b;
}

SUITE_TEST(copy_on_a_chosen_device)
{
    int device = another_device(), found;
    cm_buffer *b = device_copy(array, WORDS, device);
    assert_int_equal(cm_buffer_device(b), device);
    cm_memory_kind kind;
    assert_ok(cm_pointer_query(pointer(b, CM_DEVICE), &kind, &found));
    assert_int_equal(found, device);
    assert_int_equal(cm_count(b, CM_COUNT_UPLOAD_BYTES), 0);
    cm_buffer_decref(b);
}

SUITE_TEST(copy_of_a_sub_range)
{
    cm_buffer *b = device_copy(array + 10, 20, 0);
    cm_access access;
    assert_ok(cm_buffer_acquire_device(b, cm_all(), CM_READ_WRITE, NULL, &access));
    kernel_add(NULL, access.data, 20, 1000);
    assert_ok(cm_release(&access));
    assert_ok(cm_buffer_device_to_host(b, cm_all(), NULL));
    assert_sequence(array, 10, 100);
    assert_sequence(array + 10, 20, 1110);
    assert_sequence(array + 30, WORDS - 30, 130);
    cm_buffer_decref(b);
}

SUITE_TEST(overlapping_copies)
{
    cm_buffer *whole = device_copy(array, WORDS, 0), *left, *right;
    assert_ok(cm_buffer_view(whole, cm_range(0, 40 * WORD), &left));
    assert_ok(cm_buffer_view(whole, cm_range(30 * WORD, 34 * WORD), &right));
    assert_ok(cm_buffer_fill(left, cm_all(), &(uint32_t){7}, WORD, NULL));
    uint32_t seen[34];
    assert_ok(cm_buffer_read(right, cm_all(), seen, NULL));
    assert_int_equal(seen[9], 7);
    assert_sequence(seen + 10, 24, 140);
    cm_buffer_decref(left);
    cm_buffer_decref(right);
    cm_buffer_decref(whole);
}

SUITE_TEST(pitched_copy)
{
    set_sequence(array, WORDS, 100);
    size_t pitch = cm_pitch(ROW_BYTES);
    cm_buffer *dense, *pitched;
    cm_buffer_options host_only = {.flags = CM_BUFFER_LAZY_DEVICE};
    assert_ok(cm_buffer_wrap(CM_HOST, array, sizeof array, NULL, NULL, &host_only, &dense));
    assert_ok(cm_buffer_create(ROWS * pitch, NULL, &pitched));
    cm_region rows = cm_rect(0, ROW_BYTES, ROWS, pitch);
    assert_ok(cm_buffer_copy(pitched, rows, dense, cm_all(), NULL));

    cm_access access;
    assert_ok(cm_buffer_acquire_device(pitched, rows, CM_READ_WRITE, NULL, &access));
    kernel_add(NULL, (char *)access.data + (ROWS - 1) * pitch, COLS, 1000);
    assert_ok(cm_release(&access));
    assert_ok(cm_buffer_copy(dense, cm_all(), pitched, rows, NULL));
    assert_ok(cm_buffer_wait(dense, cm_all()));
    assert_sequence(array, WORDS - COLS, 100);
    assert_sequence(array + WORDS - COLS, COLS, 1100 + WORDS - COLS);
    assert_false(cm_buffer_has_side(dense, CM_DEVICE));
    cm_buffer_decref(dense);
    cm_buffer_decref(pitched);
}

SUITE_TEST(upload_first_n)
{
    cm_buffer *b = device_copy(array, WORDS, 0);
    assert_ok(cm_buffer_host_to_device(b, cm_range(0, 10 * WORD), NULL));
    assert_int_equal(cm_count(b, CM_COUNT_UPLOAD_BYTES), 10 * WORD);
    assert_state(b, cm_all(), CM_STATE_HOST_NEWER);
    assert_sequence(pointer(b, CM_DEVICE), 10, 100);
    cm_buffer_decref(b);
}

static void download_if_changed(cm_buffer *b, size_t count)
{
    cm_access access;
    assert_ok(cm_buffer_acquire_host(b, cm_range(0, count * WORD), CM_READ, &access));
    assert_ok(cm_release(&access));
}

SUITE_TEST(download_only_if_changed)
{
    cm_buffer *b = device_copy(array, WORDS, 0);
    assert_ok(cm_buffer_host_to_device(b, cm_all(), NULL));
    kernel_add(NULL, pointer(b, CM_DEVICE), WORDS, 1000);
    download_if_changed(b, WORDS);
    assert_sequence(array, WORDS, 100);

    assert_ok(cm_buffer_mark_modified(b, cm_all(), CM_DEVICE, NULL));
    download_if_changed(b, 10);
    assert_state(b, cm_all(), CM_STATE_DEVICE_NEWER);
    download_if_changed(b, WORDS);
    assert_sequence(array, WORDS, 1100);
    assert_int_equal(cm_count(b, CM_COUNT_DOWNLOAD_BYTES), BYTES);
    cm_buffer_decref(b);
}

SUITE_TEST(changed_and_invalid)
{
    cm_buffer *b = device_copy(array, WORDS, 0);
    assert_ok(cm_buffer_host_to_device(b, cm_all(), NULL));
    assert_state(b, cm_all(), CM_STATE_SYNCED);
    assert_ok(cm_buffer_mark_modified(b, cm_all(), CM_DEVICE, NULL));
    assert_state(b, cm_all(), CM_STATE_DEVICE_NEWER);
    assert_ok(cm_buffer_mark_modified(b, cm_all(), CM_HOST, NULL));
    assert_state(b, cm_all(), CM_STATE_HOST_NEWER);
    cm_buffer_decref(b);
}

SUITE_TEST(destructor_writes_back)
{
    cm_buffer *b = device_copy(array, WORDS, 0);
    cm_access access;
    assert_ok(cm_buffer_acquire_device(b, cm_all(), CM_OVERWRITE, NULL, &access));
    kernel_set(NULL, access.data, WORDS, 7);
    assert_ok(cm_release(&access));
    cm_buffer_decref(b);
    for (size_t i = 0; i < WORDS; i++)
        assert_int_equal(array[i], 7);
}
