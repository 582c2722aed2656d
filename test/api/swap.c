#include <suite.h>

SUITE_TEST(storage_is_exchanged_but_names_and_traffic_stay)
{
    cm_buffer *a = new_named_buffer("a", 400);
    cm_buffer *b = new_buffer_with(800, CM_BUFFER_SINGLE_COPY);
    host_set(a, cm_all(), 1);
    host_set(b, cm_all(), 2);
    const uint8_t *device = address_of(a, CM_DEVICE);
    assert_ok(cm_buffer_swap(a, b));

    assert_string_equal(cm_buffer_name(a), "a");
    assert_int_equal(cm_buffer_size(a), 800);
    assert_int_equal(cm_buffer_size(b), 400);
    assert_true(cm_buffer_is_single_copy(a));
    assert_false(cm_buffer_is_single_copy(b));
    assert_ptr_equal(address_of(b, CM_DEVICE), device);
    assert_words(a, cm_all(), 2);
    assert_words(b, cm_all(), 1);
    assert_moved(a, 400, 0);
    assert_moved(b, 0, 0);
}

SUITE_TEST(the_state_is_exchanged_but_references_stay)
{
    cm_buffer *shared = new_words(400, 1, CM_DEVICE);
    cm_buffer *single = new_words(400, 2, CM_HOST);
    own_buffer(cm_buffer_incref(shared));
    own_buffer(cm_buffer_incref(shared));
    assert_ok(cm_buffer_swap(shared, single));
    assert_int_equal(cm_buffer_refcount(shared), 3);
    assert_int_equal(cm_buffer_refcount(single), 1);
    assert_state(shared, cm_all(), CM_STATE_HOST_NEWER);
    assert_state(single, cm_all(), CM_STATE_DEVICE_NEWER);
    assert_words(shared, cm_all(), 2);
    assert_words(single, cm_all(), 1);
}

SUITE_TEST(queued_work_and_open_accesses_follow_the_storage)
{
    cm_stream stream = new_stream();
    cm_buffer *a = new_buffer(800);
    cm_buffer *b = new_words(800, 1, CM_HOST);
    device_set(a, cm_range(0, 400), 2, stream);
    cm_access *access = open_device(a, cm_range(400, 400), CM_OVERWRITE, stream);
    assert_ok(cm_buffer_swap(a, b));
    assert_words(a, cm_all(), 1);
    drop(a);
    assert_words(b, cm_range(0, 400), 2);
    assert_status(CM_ERROR_BUSY, try_acquire(b, CM_HOST, cm_all(), CM_READ, NULL));
    kernel_set(busy(stream), access->data, 100, 2);
    drop(access);
    assert_words(b, cm_all(), 2);
}

SUITE_TEST(exposure_follows_the_storage)
{
    cm_buffer *a = new_buffer(8);
    cm_buffer *b = new_buffer(8);
    uint8_t *pointer = pointer_of(a, CM_DEVICE);
    assert_ok(cm_buffer_swap(a, b));
    assert_ok(cm_buffer_evict(a, CM_DEVICE, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_evict(b, CM_DEVICE, NULL));
    assert_ptr_equal(pointer_of(b, CM_DEVICE), pointer);
}

SUITE_TEST(swapping_a_buffer_with_itself_does_nothing)
{
    cm_buffer *buffer = new_words(8, 1, CM_DEVICE);
    assert_ok(cm_buffer_swap(buffer, buffer));
    assert_words(buffer, cm_all(), 1);
}
