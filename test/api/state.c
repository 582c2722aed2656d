#include <suite.h>

SUITE_TEST(the_state_sums_up_a_range_and_ignores_unwritten_bytes)
{
    cm_buffer *buffer = new_buffer(600);
    host_set(buffer, cm_range(100, 200), 1);
    assert_ok(cm_buffer_prefetch(buffer, cm_range(200, 100), CM_DEVICE, NULL));
    device_set(buffer, cm_range(400, 100), 2, new_stream());

    const struct {
        size_t start, end;
        cm_state state;
    } cases[] = {
        {0, 100, CM_STATE_UNWRITTEN},      {0, 101, CM_STATE_HOST_NEWER},
        {100, 400, CM_STATE_HOST_NEWER},   {200, 300, CM_STATE_SYNCED},
        {200, 400, CM_STATE_SYNCED},       {200, 401, CM_STATE_DEVICE_NEWER},
        {499, 600, CM_STATE_DEVICE_NEWER}, {199, 401, CM_STATE_MIXED},
        {150, 150, CM_STATE_UNWRITTEN},    {600, 600, CM_STATE_UNWRITTEN},
    };
    foreach (row, cases) {
        note("bytes %zu to %zu", row->start, row->end);
        assert_state(buffer, cm_range(row->start, row->end - row->start), row->state);
    }
    assert_moved(buffer, 100, 0);
}

SUITE_TEST(both_sides_may_be_newer_while_a_kernel_is_queued)
{
    cm_buffer *buffer = new_buffer(400);
    host_set(buffer, cm_range(0, 200), 1);
    device_set(buffer, cm_range(200, 200), 2, new_stream());
    assert_state(buffer, cm_all(), CM_STATE_MIXED);
    cm_buffer *copies[] = {seen_by_kernel(buffer, new_stream()), buffer};
    foreach (copy, copies) {
        assert_words(*copy, cm_range(0, 200), 1);
        assert_words(*copy, cm_range(200, 200), 2);
    }
}

SUITE_TEST(thousands_of_small_ranges_move_exactly_and_together)
{
    enum {
        RANGES = 3000,
        PITCH = 40,
        SIZE = RANGES * PITCH
    };
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        uint8_t *bytes = new_noise(SIZE);
        cm_buffer *buffer = new_placed(bytes, SIZE, side == CM_HOST ? ON_DEVICE : ON_HOST);
        uint8_t *newer = new_noise(SIZE);
        cm_buffer *source = new_placed(newer, SIZE, side == CM_HOST ? ON_HOST : ON_DEVICE);
        size_t total = 0;
        for (size_t i = 0; i < RANGES; i++) {
            cm_region range = cm_range(i * 7 % RANGES * PITCH + i % 9, 1 + i % 24);
            assert_ok(cm_buffer_transfer(buffer, side, range, source, side, range, NULL));
            memcpy(bytes + range.offset, newer + range.offset, range.width);
            total += range.width;
        }
        uint64_t uploads = cm_count(buffer, CM_COUNT_UPLOADS);
        forget_traffic(buffer);
        assert_holds(buffer, bytes);
        assert_moved(buffer, side == CM_HOST ? total : SIZE - total,
                     side == CM_HOST ? SIZE - total : total);
        assert_in_range(cm_count(buffer, CM_COUNT_UPLOADS) - uploads, 1, 10);
        assert_state(buffer, cm_all(), CM_STATE_SYNCED);
    }
}
