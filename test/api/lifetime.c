#include <barriers.h>
#include <errands.h>
#include <suite.h>

SUITE_TEST(a_new_buffer_is_unwritten_and_has_only_a_device_side)
{
    cm_buffer *buffer = NULL;
    assert_ok(cm_buffer_create(1000, NULL, &buffer));
    own_buffer(buffer);
    assert_int_equal(cm_buffer_size(buffer), 1000);
    assert_true(cm_buffer_capacity(buffer) >= 1000);
    assert_int_equal(cm_buffer_refcount(buffer), 1);
    assert_int_equal(cm_buffer_device(buffer), 0);
    assert_string_equal(cm_buffer_name(buffer), "");
    assert_true(cm_buffer_has_side(buffer, CM_DEVICE));
    assert_false(cm_buffer_has_side(buffer, CM_HOST));
    assert_false(cm_buffer_is_single_copy(buffer));
    assert_state(buffer, cm_all(), CM_STATE_UNWRITTEN);
}

SUITE_TEST(the_sides_are_aligned_pinned_and_device_memory)
{
    const size_t sizes[] = {1, 255, 257, 4097, 70001, 3 * MIB + 1};
    foreach (size, sizes) {
        cm_buffer *buffer = new_buffer(*size);
        const uint8_t *host = address_of(buffer, CM_HOST);
        const uint8_t *device = address_of(buffer, CM_DEVICE);
        assert_int_equal((uintptr_t)host % 256, 0);
        assert_int_equal((uintptr_t)device % 256, 0);
        assert_int_equal(kind_of(host + *size - 1), CM_MEMORY_PINNED);
        assert_int_equal(kind_of(device + *size - 1), CM_MEMORY_DEVICE);
    }
}

SUITE_TEST(the_name_is_copied)
{
    char name[] = "density";
    cm_buffer *buffer = new_named_buffer(name, 8);
    name[0] = 'x';
    assert_string_equal(cm_buffer_name(buffer), "density");
}

SUITE_TEST(the_last_reference_frees)
{
    cm_buffer *buffer = new_words(64, 1, CM_HOST);
    assert_ptr_equal(cm_buffer_incref(buffer), buffer);
    assert_int_equal(cm_buffer_refcount(buffer), 2);
    cm_buffer_decref(buffer);
    assert_int_equal(cm_buffer_refcount(buffer), 1);
    assert_words(buffer, cm_all(), 1);
    drop(buffer);
    assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), 0);
}

SUITE_TEST(null_is_fine_where_no_status_is_returned)
{
    assert_null(cm_buffer_incref(NULL));
    cm_buffer_decref(NULL);
    assert_int_equal(cm_buffer_refcount(NULL), 0);
    assert_string_equal(cm_buffer_name(NULL), "");
    assert_int_equal(cm_buffer_size(NULL), 0);
    assert_int_equal(cm_buffer_capacity(NULL), 0);
    assert_int_equal(cm_buffer_device(NULL), -1);
    assert_false(cm_buffer_has_side(NULL, CM_HOST));
    assert_false(cm_buffer_is_single_copy(NULL));
}

SUITE_TEST(an_access_keeps_its_memory_past_the_last_decref)
{
    cm_buffer *buffer = new_words(4096, 1, CM_HOST);
    cm_access *host = open_host(buffer, cm_all(), CM_READ);
    cm_access *device = open_device(buffer, cm_all(), CM_READ, NULL);
    drop(buffer);
    cm_buffer *next = new_words(4096, 2, CM_DEVICE);
    assert_words(next, cm_all(), 2);
    drop(next);

    assert_ok(cm_stream_synchronize(NULL));
    assert_words_at(host->data, 4096, 1);
    assert_ok(cm_release(host));
    assert_words_at(device->data, 4096, 1);
    assert_status(CM_ERROR_BUSY, cm_shutdown());
    assert_ok(cm_release(device));
    assert_int_equal(cm_count(NULL, CM_COUNT_DEVICE_BYTES), 0);
}

SUITE_TEST(a_clone_is_equal_and_independent)
{
    for (placement where = 0; where < PLACEMENTS; where++) {
        uint8_t *bytes = new_noise(5000);
        cm_buffer *source = new_named_buffer("original", 5000);
        place(source, bytes, where);
        cm_buffer *clone = new_clone(source, busy(new_stream()));
        host_set(source, cm_all(), 9);
        assert_string_equal(cm_buffer_name(clone), "original");
        assert_int_equal(cm_buffer_size(clone), 5000);
        assert_int_equal(cm_buffer_refcount(source), 1);
        assert_holds(clone, bytes);
    }
}

SUITE_TEST(a_clone_has_the_flags_of_its_source)
{
    assert_true(
        cm_buffer_is_single_copy(new_clone(new_buffer_with(8, CM_BUFFER_SINGLE_COPY), NULL)));
    cm_buffer *lazy =
        new_clone(new_buffer_with(8, CM_BUFFER_LAZY_DEVICE | CM_BUFFER_PAGEABLE), NULL);
    assert_false(cm_buffer_has_side(lazy, CM_DEVICE));
    assert_int_equal(kind_of(address_of(lazy, CM_HOST)), CM_MEMORY_PAGEABLE);
}

SUITE_TEST(shutdown_is_busy_while_a_buffer_lives_and_can_be_repeated)
{
    cm_buffer *buffer = new_words(64, 1, CM_DEVICE);
    assert_status(CM_ERROR_BUSY, cm_shutdown());
    assert_ok(cm_init());
    assert_words(buffer, cm_all(), 1);
    drop(buffer);
    assert_ok(cm_shutdown());
    assert_ok(cm_shutdown());
    for (cm_counter counter = 0; counter <= CM_COUNT_LAUNCHES; counter++)
        assert_int_equal(cm_count(NULL, counter), 0);
    assert_words(new_words(64, 2, CM_DEVICE), cm_all(), 2);
}

SUITE_TEST(the_library_matches_its_headers)
{
    assert_int_equal(cm_version(), CM_VERSION);
}

static cm_status release_despite_a_failure(void *access)
{
    cm_release(access);
    return CM_OK;
}

/* A release that gets no event waits for the stream instead. */
BARE_TEST(a_buffer_that_is_dropped_while_its_release_waits_ends)
{
    needs_sim();
    make_simulated_work_late();
    size_t waits = 0;
    for (uint64_t nth = 1; nth <= 4; nth++) {
        cm_stream stream = new_stream();
        cm_buffer *buffer = new_buffer(64);
        cm_access *open = open_device(buffer, cm_all(), CM_OVERWRITE, stream);
        barrier *held = new_barrier();
        kernel_barrier(stream, held, PATIENCE_MICROSECONDS);
        cm_sim_fail(nth, false);
        errand *releaser = start_errand(release_despite_a_failure, open);
        let_it_reach_its_wait(releaser, held);
        cm_sim_fail(0, false);
        waits += barrier_was_reached(held);
        drop(buffer);
        barrier_lift(held);
        finish_errand(releaser);
        release_owned();
        assert_int_equal(cm_count(NULL, CM_COUNT_DEVICE_BYTES), 0);
    }
    assert_true(waits > 0);
}

SUITE_TEST(empty_buffers_take_every_call)
{
    cm_buffer *empty = new_buffer(0);
    cm_buffer *other = new_clone(empty, NULL);
    assert_ok(try_acquire(empty, CM_HOST, cm_all(), CM_READ_WRITE, NULL));
    assert_ok(try_acquire(empty, CM_DEVICE, cm_all(), CM_READ_WRITE, NULL));
    assert_ok(cm_buffer_fill(empty, cm_all(), &(uint32_t){1}, 4, NULL));
    assert_ok(cm_buffer_copy(empty, cm_all(), other, cm_all(), NULL));
    assert_ok(cm_buffer_swap(empty, other));
    assert_ok(cm_buffer_resize(empty, 400, NULL));
    device_set(empty, cm_all(), 1, NULL);
    assert_words(empty, cm_all(), 1);
    assert_ok(cm_buffer_resize(empty, 0, NULL));
    assert_ok(cm_buffer_shrink_to_fit(empty, NULL));
    assert_int_equal(cm_buffer_size(new_view(empty, cm_all())), 0);
    assert_int_equal(cm_buffer_size(new_wrap(CM_HOST, new_noise(1), 0, 0)), 0);
    assert_state(empty, cm_all(), CM_STATE_UNWRITTEN);
}
