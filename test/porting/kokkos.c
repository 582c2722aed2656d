/* Kokkos's DualView. */
#include "porting.h"

enum {
    HALF = WORDS / 2
};

static void sync_side(cm_buffer *b, cm_side side)
{
    assert_ok(cm_buffer_prefetch(b, cm_all(), side, NULL));
    assert_ok(cm_buffer_wait(b, cm_all()));
}

SUITE_TEST(modify)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_range(0, HALF * WORD), CM_HOST, NULL));
    assert_ok(
        cm_buffer_mark_modified(m.buffer, cm_range(HALF * WORD, HALF * WORD), CM_DEVICE, NULL));
    assert_state(m.buffer, cm_all(), CM_STATE_MIXED);
    sync_side(m.buffer, CM_HOST);
    assert_sequence(m.host, HALF, 100);
    assert_sequence(m.host + HALF, HALF, 200 + HALF);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(sync_if_needed)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_HOST, NULL));
    assert_state(m.buffer, cm_all(), CM_STATE_HOST_NEWER);
    sync_side(m.buffer, CM_DEVICE);
    sync_side(m.buffer, CM_DEVICE);
    assert_state(m.buffer, cm_all(), CM_STATE_SYNCED);
    assert_int_equal(cm_count(m.buffer, CM_COUNT_UPLOAD_BYTES), BYTES);
    assert_sequence(m.device, WORDS, 100);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(resize_keeps_the_state)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_DEVICE, NULL));
    cm_buffer *shared = cm_buffer_incref(m.buffer);
    assert_ok(cm_buffer_resize(m.buffer, 10 * BYTES, NULL));
    cm_buffer_decref(m.buffer);
    assert_int_equal(cm_buffer_size(shared), 10 * BYTES);
    sync_side(shared, CM_HOST);
    assert_sequence(pointer(shared, CM_HOST), WORDS, 200);
    cm_buffer_decref(shared);
}

SUITE_TEST(subview)
{
    mirror m = mirror_of(100, 200);
    cm_buffer *view;
    assert_ok(cm_buffer_view(m.buffer, cm_range(HALF * WORD, HALF * WORD), &view));
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_DEVICE, NULL));
    sync_side(view, CM_HOST);
    assert_sequence(m.host, HALF, 100);
    assert_sequence(m.host + HALF, HALF, 200 + HALF);
    assert_state(m.buffer, cm_all(), CM_STATE_DEVICE_NEWER);
    cm_buffer_decref(view);
    cm_buffer_decref(m.buffer);
}
