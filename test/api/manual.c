#include "shapes.h"

#include <suite.h>

enum {
    SIZE = 4000
};

SUITE_TEST(a_pointer_waits_for_queued_work_but_never_transfers)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    device_set(buffer, cm_all(), 2, new_stream());
    assert_words_at(pointer_of(buffer, CM_DEVICE), SIZE, 2);
    assert_words_at(pointer_of(buffer, CM_HOST), SIZE, 1);
    assert_moved(buffer, 0, 0);
    assert_state(buffer, cm_all(), CM_STATE_DEVICE_NEWER);
    assert_words(buffer, cm_all(), 2);
}

SUITE_TEST(a_pointer_makes_its_side_and_exposes_it_for_good)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_buffer *buffer = new_buffer_with(SIZE, CM_BUFFER_LAZY_DEVICE);
        assert_status(CM_ERROR_INVALID, cm_buffer_mark_modified(buffer, cm_all(), side, NULL));
        pointer_of(buffer, side);
        assert_true(cm_buffer_has_side(buffer, side));
        assert_ok(cm_buffer_resize(buffer, MIB, NULL));
        assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_evict(buffer, side, NULL));
    }
}

SUITE_TEST(unwritten_bytes_are_current_on_an_exposed_side)
{
    cm_buffer *buffer = new_buffer(SIZE);
    set_words(pointer_of(buffer, CM_HOST), SIZE, 1);
    assert_words(seen_by_kernel(buffer, NULL), cm_all(), 1);

    assert_ok(cm_buffer_resize(buffer, 2 * SIZE, NULL));
    set_words(pointer_of(buffer, CM_HOST) + SIZE, SIZE, 1);
    assert_words(seen_by_kernel(buffer, NULL), cm_all(), 1);
}

SUITE_TEST(a_fill_reaches_an_exposed_shadow_before_it_returns)
{
    cm_buffer *buffer = new_buffer(SIZE);
    uint8_t *host = pointer_of(buffer, CM_HOST);
    uint8_t *device = pointer_of(buffer, CM_DEVICE);
    assert_ok(cm_buffer_fill(buffer, cm_all(), &(uint32_t){7}, 4, busy(new_stream())));
    assert_words_at(host, SIZE, 7);
    assert_ok(cm_buffer_fill(buffer, cm_rect(0, 4, 2, 8), &(uint32_t){8}, 4, busy(new_stream())));
    assert_bytes_at(host, ((uint32_t[]){8, 7, 8, 7}), 16);
    assert_ok(cm_buffer_wait(buffer, cm_all()));
    assert_bytes_at(device, host, SIZE);
}

SUITE_TEST(a_resize_waits_for_the_device_and_carries_all_exposed_bytes)
{
    cm_buffer *buffer = new_words(SIZE, 9, CM_HOST);
    set_words(pointer_of(buffer, CM_HOST), SIZE, 1);
    uint8_t *device = pointer_of(buffer, CM_DEVICE);
    kernel_set(busy(new_stream()), device, SIZE / 4, 2);
    assert_ok(cm_buffer_resize(buffer, MIB, new_stream()));
    assert_words_at(pointer_of(buffer, CM_HOST), SIZE, 1);
    assert_words_at(pointer_of(buffer, CM_DEVICE), SIZE, 2);
}

SUITE_TEST(freeing_an_exposed_side_waits_for_the_device)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_buffer(SIZE);
    uint8_t *device = pointer_of(buffer, CM_DEVICE);
    kernel_set(busy(stream), device, SIZE / 4, 1);
    drop(buffer);
    cm_buffer *next = new_words(SIZE, 2, CM_DEVICE);
    assert_ok(cm_stream_synchronize(stream));
    assert_words(next, cm_all(), 2);
}

SUITE_TEST(marked_bytes_are_newer_and_waited_for)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_placed(new_noise(SIZE), SIZE, ON_BOTH);
    uint8_t *device = pointer_of(buffer, CM_DEVICE);
    set_words(pointer_of(buffer, CM_HOST) + 400, 40, 1);
    assert_ok(cm_buffer_mark_modified(buffer, cm_range(400, 40), CM_HOST, NULL));
    kernel_set(busy(stream), device, 100, 2);
    assert_ok(cm_buffer_mark_modified(buffer, cm_range(0, 400), CM_DEVICE, stream));
    assert_words(buffer, cm_range(0, 400), 2);
    assert_words(seen_by_kernel(buffer, NULL), cm_range(400, 40), 1);
    assert_moved(buffer, 40, 400);
}

SUITE_TEST(marking_a_side_that_nothing_can_have_written_shows_no_earlier_data)
{
    cm_buffer *earlier = new_buffer(SIZE);
    device_set(earlier, cm_all(), 1000, NULL);
    drop(earlier);
    cm_buffer *buffer = new_buffer(SIZE);
    assert_ok(cm_buffer_mark_modified(buffer, cm_all(), CM_DEVICE, NULL));
    assert_words(buffer, cm_all(), 0);
}

SUITE_TEST(a_mirror_transfer_from_an_exposed_side_always_copies)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_buffer(SIZE);
    uint8_t *host = pointer_of(buffer, CM_HOST);
    uint8_t *device = pointer_of(buffer, CM_DEVICE);
    for (uint32_t round = 1; round <= 2; round++) {
        set_words(host, SIZE, 10 * round);
        assert_ok(cm_buffer_host_to_device(buffer, cm_all(), busy(stream)));
        assert_words_at(device, SIZE, 10 * round);
        kernel_add(busy(stream), device, SIZE / 4, 1);
        assert_ok(cm_buffer_device_to_host(buffer, cm_range(400, 40), stream));
        assert_words_at(host + 400, 40, 10 * round + 1);
        assert_words_at(host, 400, 10 * round);
        assert_moved(buffer, SIZE, 40);
        assert_state(buffer, cm_all(), CM_STATE_SYNCED);
    }
}

SUITE_TEST(a_mirror_transfer_from_an_unexposed_side_moves_only_what_is_newer_there)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    device_set(buffer, cm_range(0, 400), 2, new_stream());
    assert_ok(cm_buffer_host_to_device(buffer, cm_range(0, 1000), NULL));
    assert_moved(buffer, 600, 0);
    assert_state(buffer, cm_range(400, 600), CM_STATE_SYNCED);
    assert_ok(cm_buffer_device_to_host(buffer, cm_all(), NULL));
    assert_moved(buffer, 0, 400);
    assert_words(buffer, cm_range(0, 400), 2);
    assert_words(buffer, cm_range(400, SIZE - 400), 1);
}

SUITE_TEST(a_partial_transfer_keeps_the_state_true)
{
    cm_buffer *buffer = new_words(SIZE, 7, CM_DEVICE);
    assert_ok(cm_buffer_device_to_host(buffer, cm_range(0, 40), NULL));
    assert_words(buffer, cm_all(), 7);
    assert_moved(buffer, 0, SIZE);
}

SUITE_TEST(a_sparse_mirror_transfer_moves_its_own_bytes_and_leaves_the_state)
{
    for (size_t which = 3; which < HOST_SHAPES; which++) {
        note("shape %zu", which);
        uint8_t *host_bytes = new_noise(ARRAY_BYTES);
        uint8_t *device_bytes = new_noise(ARRAY_BYTES);
        cm_buffer *buffer = new_placed(host_bytes, ARRAY_BYTES, ON_HOST);
        place(buffer, device_bytes, ON_DEVICE);
        uint8_t *host = pointer_of(buffer, CM_HOST);
        assert_ok(cm_buffer_device_to_host(buffer, shape(which), busy(new_stream())));
        scatter(host_bytes, shape(which), gather(device_bytes, shape(which)));
        assert_bytes_at(host, host_bytes, ARRAY_BYTES);
        assert_moved(buffer, 0, SHAPE_BYTES);

        uint8_t *halo = new_noise(SHAPE_BYTES);
        scatter(host, shape(which), halo);
        scatter(device_bytes, shape(which), halo);
        assert_ok(cm_buffer_host_to_device(buffer, shape(which), NULL));
        assert_moved(buffer, SHAPE_BYTES, 0);
        assert_state(buffer, cm_range(shape(which).offset, 1), CM_STATE_DEVICE_NEWER);
        assert_holds(buffer, device_bytes);
    }
}

SUITE_TEST(a_sparse_mirror_transfer_from_an_exposed_side_first_updates_its_bounding_range)
{
    cm_buffer *buffer = new_buffer(SIZE);
    set_words(pointer_of(buffer, CM_HOST), SIZE, 3);
    assert_ok(cm_buffer_host_to_device(buffer, cm_rect(100, 4, 3, 100), NULL));
    assert_state(buffer, cm_range(100, 204), CM_STATE_SYNCED);
    assert_state(buffer, cm_range(304, 4), CM_STATE_HOST_NEWER);
    assert_words_at(pointer_of(buffer, CM_DEVICE) + 100, 204, 3);
}

SUITE_TEST(a_sparse_mirror_transfer_from_an_unexposed_side_spares_newer_bytes)
{
    uint8_t *bytes = new_noise(ARRAY_BYTES);
    cm_buffer *buffer = new_placed(bytes, ARRAY_BYTES, ON_BOTH);
    bytes = new_noise(ARRAY_BYTES);
    place(buffer, bytes, IN_STRIPES);
    for (size_t which = 3; which < SHAPES; which++) {
        assert_ok(cm_buffer_host_to_device(buffer, shape(which), NULL));
        assert_ok(cm_buffer_device_to_host(buffer, shape(which), NULL));
    }
    assert_holds(buffer, bytes);
}

SUITE_TEST(another_transfer_reads_current_bytes_and_makes_its_target_side_newer)
{
    for (size_t round = 0; round < 4 * SHAPES; round++) {
        cm_side from = CM_HOST + round % 2;
        cm_side to = CM_HOST + round / 2 % 2;
        size_t which = round / 4;
        size_t other = (which + 4) % HOST_SHAPES;
        note("shape %zu on side %d to shape %zu on side %d", which, from, other, to);
        uint8_t *source_bytes = new_noise(ARRAY_BYTES);
        uint8_t *target_bytes = new_noise(ARRAY_BYTES);
        cm_buffer *source = new_placed(source_bytes, ARRAY_BYTES, IN_STRIPES);
        cm_buffer *target = new_placed(target_bytes, ARRAY_BYTES, which % PLACEMENTS);
        assert_ok(cm_buffer_transfer(target, to, shape(other), source, from, shape(which), NULL));
        assert_state(target, cm_range(shape(other).offset, 1),
                     to == CM_HOST ? CM_STATE_HOST_NEWER : CM_STATE_DEVICE_NEWER);
        scatter(target_bytes, shape(other), gather(source_bytes, host_shape(which)));
        assert_holds(target, target_bytes);
    }
}

SUITE_TEST(a_transfer_reads_an_exposed_source_as_it_stands_behind_the_callers_kernels)
{
    cm_stream stream = new_stream();
    cm_buffer *source = new_words(SIZE, 1, CM_HOST);
    cm_buffer *target = new_buffer(SIZE);
    uint8_t *host = pointer_of(target, CM_HOST);
    uint8_t *device = pointer_of(source, CM_DEVICE);
    kernel_set(busy(stream), device, SIZE / 4, 2);
    assert_ok(cm_buffer_transfer(target, CM_HOST, cm_all(), source, CM_DEVICE, cm_all(), stream));
    assert_ok(cm_buffer_wait(target, cm_all()));
    assert_words_at(host, SIZE, 2);
}

SUITE_TEST(a_sparse_transfer_into_an_exposed_side_leaves_the_state_and_writes_both)
{
    const cm_region column = cm_rect(8, 4, 10, 100);
    for (placement where = ON_HOST; where <= ON_BOTH; where++) {
        note("placement %d", where);
        uint8_t *bytes = new_noise(SIZE);
        uint8_t *dense = new_noise(40);
        cm_buffer *target = new_placed(bytes, SIZE, where);
        uint8_t *host = pointer_of(target, CM_HOST);
        cm_state before = state_of(target, cm_all());
        assert_ok(cm_buffer_transfer(target, CM_HOST, column, new_placed(dense, 40, ON_DEVICE),
                                     CM_DEVICE, cm_all(), busy(new_stream())));
        assert_ok(cm_buffer_wait(target, column));
        assert_bytes_at(gather(host, column), dense, 40);
        assert_state(target, cm_all(), before);
        scatter(bytes, column, dense);
        assert_holds(target, bytes);
    }
}

SUITE_TEST(a_sparse_transfer_into_a_stale_side_is_kept_when_both_are_exposed)
{
    const cm_region column = cm_rect(8, 4, 10, 100);
    uint8_t *bytes = new_noise(SIZE);
    uint8_t *dense = new_noise(40);
    cm_buffer *target = new_placed(bytes, SIZE, ON_DEVICE);
    pointer_of(target, CM_HOST);
    pointer_of(target, CM_DEVICE);
    assert_ok(cm_buffer_transfer(target, CM_HOST, column, new_placed(dense, 40, ON_HOST), CM_HOST,
                                 cm_all(), NULL));
    scatter(bytes, column, dense);
    assert_holds(target, bytes);
}

/* The source's upload makes the target's bytes current on the device, so they must reach it too. */
SUITE_TEST(a_gather_into_the_exposed_shadow_of_its_own_mixed_buffer_reaches_both_sides)
{
    static const int32_t last[] = {7, 7};
    const uint32_t expected[] = {2, 1, 2, 1, 1, 1, 1, 2};
    cm_buffer *buffer = new_words(sizeof expected, 1, CM_HOST);
    pointer_of(buffer, CM_HOST);
    device_set(buffer, cm_range(28, 4), 2, NULL);
    cm_buffer *list = new_placed((const uint8_t *)last, sizeof last, ON_DEVICE);
    assert_ok(cm_buffer_transfer(buffer, CM_HOST, cm_rect(0, 4, 2, 8), buffer, CM_DEVICE,
                                 cm_indexed_by(list, 4, 2, 4), new_stream()));
    assert_holds(buffer, expected);
    assert_holds(new_clone(buffer, NULL), expected);
}

BARE_TEST(a_transfer_is_only_queued)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    cm_region column = cm_rect(0, 4, 10, 400);
    cm_stream stream = new_gated_stream();
    assert_ok(cm_buffer_transfer(buffer, CM_DEVICE, column, buffer, CM_HOST, column, stream));
    assert_false(is_done(buffer, column));
    assert_gate_closed();
}
