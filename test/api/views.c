#include <suite.h>

SUITE_TEST(a_view_is_a_window_with_its_parents_name_and_counters)
{
    cm_buffer *parent = new_named_buffer("field", 1000);
    host_set(parent, cm_all(), 1);
    cm_buffer *view = new_view(parent, cm_range(100, 400));
    cm_buffer *inner = new_view(view, cm_range(40, 80));
    assert_string_equal(cm_buffer_name(inner), "field");
    assert_int_equal(cm_buffer_size(inner), 80);
    assert_ptr_equal(address_of(inner, CM_HOST), address_of(parent, CM_HOST) + 140);

    device_add(inner, cm_all(), 1, new_stream());
    assert_moved(parent, 80, 0);
    assert_moved(view, 80, 0);
    assert_state(parent, cm_range(140, 80), CM_STATE_DEVICE_NEWER);
    assert_words(parent, cm_range(140, 80), 2);
    assert_words(view, cm_range(0, 40), 1);
    cm_buffer *overlapping = new_view(parent, cm_range(180, 80));
    assert_words(overlapping, cm_range(0, 40), 2);
    assert_words(overlapping, cm_range(40, 40), 1);
    assert_moved(parent, 0, 80);
    assert_ptr_equal(pointer_of(view, CM_DEVICE), pointer_of(parent, CM_DEVICE) + 100);
}

SUITE_TEST(a_view_cannot_reach_outside_itself)
{
    cm_buffer *view = new_view(new_buffer(1000), cm_range(100, 400));
    cm_buffer *inner = NULL;
    assert_status(CM_ERROR_RANGE, cm_buffer_fill(view, cm_range(1, 400), "x", 1, NULL));
    assert_status(CM_ERROR_RANGE, cm_buffer_view(view, cm_range(400, 1), &inner));
    assert_status(CM_ERROR_RANGE,
                  cm_buffer_fill(view, cm_indexed((int32_t[]){100}, 4, 1, 4), "x", 1, NULL));
}

SUITE_TEST(a_view_holds_a_reference_to_its_parent)
{
    cm_buffer *parent = new_words(1000, 1, CM_DEVICE);
    cm_buffer *view = new_view(parent, cm_range(100, 400));
    assert_int_equal(cm_buffer_refcount(parent), 2);
    assert_int_equal(cm_buffer_refcount(view), 1);
    drop(parent);
    assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), 2);
    assert_words(view, cm_all(), 1);
}

SUITE_TEST(views_share_open_accesses)
{
    cm_buffer *parent = new_words(1000, 1, CM_DEVICE);
    open_host(new_view(parent, cm_range(100, 400)), cm_range(0, 10), CM_READ_WRITE);
    assert_ok(cm_buffer_fill(parent, cm_range(0, 100), "x", 1, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_fill(parent, cm_range(0, 101), "x", 1, NULL));
}

SUITE_TEST(a_copy_between_overlapping_views_behaves_as_memmove)
{
    uint8_t *bytes = new_noise(100000);
    cm_buffer *parent = new_placed(bytes, 100000, IN_STRIPES);
    assert_ok(cm_buffer_copy(new_view(parent, cm_range(13, 90000)), cm_all(),
                             new_view(parent, cm_range(2, 90000)), cm_all(), NULL));
    memmove(bytes + 13, bytes + 2, 90000);
    assert_holds(parent, bytes);
}

SUITE_TEST(a_view_follows_a_resize_that_leaves_room_for_it)
{
    cm_buffer *parent = new_words(1000, 1, CM_DEVICE);
    cm_buffer *view = new_view(parent, cm_range(100, 400));
    assert_ok(cm_buffer_resize(parent, MIB, NULL));
    device_add(parent, cm_range(0, 1000), 1, NULL);
    assert_ok(cm_buffer_resize(parent, 500, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_resize(parent, 499, NULL));
    assert_words(view, cm_all(), 2);
    drop(view);
    assert_ok(cm_buffer_resize(parent, 0, NULL));
}

SUITE_TEST(a_view_stays_with_its_handle_through_a_swap_of_equal_sizes)
{
    cm_buffer *parent = new_words(1000, 1, CM_DEVICE);
    cm_buffer *view = new_view(parent, cm_range(100, 400));
    assert_ok(cm_buffer_swap(parent, new_words(1000, 2, CM_HOST)));
    assert_status(CM_ERROR_BUSY, cm_buffer_swap(parent, new_buffer(2000)));
    assert_status(CM_ERROR_BUSY, cm_buffer_swap(new_buffer(2000), parent));
    assert_words(view, cm_all(), 2);
}

SUITE_TEST(a_view_has_no_storage_of_its_own_to_change)
{
    cm_buffer *view = new_view(new_buffer(1000), cm_all());
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_resize(view, 10, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_reserve(view, 2000, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_shrink_to_fit(view, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_evict(view, CM_DEVICE, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_swap(view, new_buffer(1000)));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_swap(new_buffer(1000), view));
}

SUITE_TEST(a_clone_of_a_view_is_a_buffer_of_its_own)
{
    uint8_t *bytes = new_noise(1000);
    cm_buffer *parent = new_placed(bytes, 1000, IN_STRIPES);
    cm_buffer *clone = new_clone(new_view(parent, cm_range(101, 400)), NULL);
    assert_ok(cm_buffer_reserve(clone, MIB, NULL));
    assert_int_equal(cm_buffer_size(clone), 400);
    assert_holds(clone, bytes + 101);
}
