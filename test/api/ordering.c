/* Work on different streams waits when it must, and only then. */
#include <suite.h>

enum {
    SIZE = 4000
};

SUITE_TEST(writes_on_many_streams_add_up)
{
    const cm_stream streams[] = {new_stream(), NULL, new_stream(), new_stream()};
    cm_buffer *buffer = new_words(SIZE, 0, CM_HOST);
    device_set(buffer, cm_all(), 10, new_stream());
    foreach (stream, streams)
        device_add(buffer, cm_all(), 1, *stream);
    assert_words(buffer, cm_all(), 14);
}

SUITE_TEST(a_write_waits_for_all_earlier_reads)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    cm_buffer *first = seen_by_kernel(buffer, busy(new_stream()));
    cm_buffer *second = seen_by_kernel(buffer, new_stream());
    assert_ok(cm_buffer_fill(buffer, cm_all(), &(uint32_t){2}, 4, new_stream()));
    assert_words(buffer, cm_all(), 2);
    assert_words(first, cm_all(), 1);
    assert_words(second, cm_all(), 1);
}

SUITE_TEST(an_upload_waits_for_earlier_reads_of_the_device_side)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    cm_buffer *early = seen_by_kernel(buffer, busy(new_stream()));
    host_set(buffer, cm_all(), 2);
    assert_words(seen_by_kernel(buffer, new_stream()), cm_all(), 2);
    assert_words(early, cm_all(), 1);
}

SUITE_TEST(a_reader_waits_for_another_streams_upload)
{
    cm_buffer *buffer = new_words(SIZE, 3, CM_HOST);
    assert_ok(cm_buffer_prefetch(buffer, cm_all(), CM_DEVICE, busy(busy(new_stream()))));
    assert_words(seen_by_kernel(buffer, new_stream()), cm_all(), 3);
    assert_moved(buffer, SIZE, 0);
}

SUITE_TEST(a_host_overwrite_waits_for_a_queued_upload)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    assert_ok(cm_buffer_prefetch(buffer, cm_all(), CM_DEVICE, busy(stream)));
    cm_buffer *seen = seen_by_kernel(buffer, stream);
    host_set(buffer, cm_all(), 2);
    assert_words(seen, cm_all(), 1);
}

SUITE_TEST(a_host_overwrite_waits_for_a_queued_download)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    assert_ok(cm_buffer_prefetch(buffer, cm_all(), CM_HOST, busy(stream)));
    host_set(buffer, cm_all(), 2);
    assert_ok(cm_stream_synchronize(stream));
    assert_words(buffer, cm_all(), 2);
}

SUITE_TEST(hundreds_of_queued_uses_are_all_waited_for)
{
    const cm_stream streams[] = {busy(new_stream()), busy(new_stream()), busy(new_stream())};
    cm_buffer *buffer = new_buffer(SIZE);
    for (size_t i = 0; i < SIZE / 8; i++)
        assert_ok(cm_buffer_fill(buffer, cm_range(8 * (i * 7 % (SIZE / 8)), 8), &(uint32_t){7}, 4,
                                 streams[i % 3]));
    assert_words(buffer, cm_range(0, 8), 7);
    assert_words(buffer, cm_all(), 7);
}

SUITE_TEST(a_destroyed_streams_work_still_runs_and_is_waited_for)
{
    cm_buffer *buffer = new_words(SIZE, 0, CM_DEVICE);
    for (int i = 0; i < 5; i++) {
        cm_stream stream = disown(new_stream());
        device_add(buffer, cm_all(), 1, stream);
        assert_ok(cm_stream_destroy(stream));
    }
    assert_ok(cm_stream_destroy(NULL));
    assert_words(buffer, cm_all(), 5);
}

SUITE_TEST(a_prefetch_makes_the_side_and_leaves_nothing_to_move)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    assert_ok(cm_buffer_prefetch(buffer, cm_range(0, 400), CM_HOST, busy(new_stream())));
    assert_true(cm_buffer_has_side(buffer, CM_HOST));
    assert_state(buffer, cm_range(0, 400), CM_STATE_SYNCED);
    assert_moved(buffer, 0, 400);
    assert_words(buffer, cm_range(0, 400), 1);
    assert_moved(buffer, 0, 0);
}

SUITE_TEST(wait_and_polling_both_see_a_transfer_through)
{
    for (int polling = 0; polling < 2; polling++) {
        cm_buffer *buffer = new_words(SIZE, 0, CM_HOST);
        const uint8_t *shadow = address_of(buffer, CM_HOST);
        device_set(buffer, cm_all(), 4, new_stream());
        assert_ok(cm_buffer_prefetch(buffer, cm_all(), CM_HOST, new_stream()));
        if (polling) {
            for (long polls = 0; !is_done(buffer, cm_all()); polls++)
                assert_true(polls < 20000000);
        } else {
            assert_ok(cm_buffer_wait(buffer, cm_rect(0, 4, 10, 400)));
        }
        assert_words_at(shadow, SIZE, 4);
        assert_true(is_done(buffer, cm_all()));
    }
}

BARE_TEST(reads_do_not_wait_for_reads)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    seen_by_kernel(buffer, new_gated_stream());
    assert_words(seen_by_kernel(buffer, new_stream()), cm_all(), 1);
    assert_words(buffer, cm_all(), 1);
    assert_gate_closed();
}

BARE_TEST(disjoint_ranges_do_not_wait_for_each_other)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    device_add(buffer, cm_range(0, 2000), 1, new_gated_stream());
    device_add(buffer, cm_range(2000, 2000), 2, new_stream());
    assert_words(buffer, cm_range(2000, 2000), 3);
    assert_true(is_done(buffer, cm_range(2000, 2000)));
    assert_false(is_done(buffer, cm_range(1999, 2)));
    assert_gate_closed();
    open_gate();
    assert_words(buffer, cm_range(0, 2000), 2);
}

BARE_TEST(a_halo_is_unpacked_while_the_interior_computes)
{
    const cm_region interior = cm_rect(104, 92, 38, 100);
    const cm_region halo = cm_rect(0, 4, 40, 100);
    cm_stream stream = new_stream();
    cm_buffer *grid = new_words(SIZE, 1, CM_DEVICE);
    cm_buffer *message = new_words(160, 2, CM_HOST);
    assert_ok(try_acquire(grid, CM_DEVICE, interior, CM_READ_WRITE, new_gated_stream()));
    assert_ok(cm_buffer_copy(grid, halo, message, cm_all(), stream));
    assert_ok(cm_buffer_wait(grid, halo));

    uint32_t column[40];
    assert_ok(cm_buffer_read(grid, halo, column, stream));
    assert_words_at(column, sizeof column, 2);
    assert_gate_closed();
}

BARE_TEST(queued_calls_do_not_block)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    cm_buffer *other = new_buffer(SIZE);
    cm_stream second = new_stream();
    cm_stream gated = new_gated_stream();
    device_add(buffer, cm_all(), 1, gated);
    assert_ok(cm_buffer_copy(other, cm_all(), buffer, cm_all(), second));
    assert_ok(cm_buffer_fill(buffer, cm_all(), "abcde", 5, second));
    assert_ok(cm_buffer_prefetch(other, cm_all(), CM_HOST, second));
    assert_gate_closed();
    drop(buffer);
    assert_ok(cm_stream_destroy(disown(gated)));
    assert_false(is_done(other, cm_all()));
    assert_gate_closed();
    open_gate();
    assert_words(other, cm_all(), 2);
}

BARE_TEST(wait_ignores_open_accesses)
{
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    open_device(buffer, cm_all(), CM_READ_WRITE, new_gated_stream());
    assert_true(is_done(buffer, cm_all()));
    assert_ok(cm_buffer_wait(buffer, cm_all()));
    assert_gate_closed();
}

/* At any size: a small write must not take a shortcut past the stream. */
SUITE_TEST(pinned_caller_memory_is_used_in_stream_order)
{
    const size_t sizes[] = {4, 64 * KIB, MIB};
    const uint32_t flags[] = {0, CM_BUFFER_LAZY_DEVICE};
    cm_stream stream = new_stream();
    foreach (size, sizes) {
        foreach (flag, flags) {
            note("%zu bytes, flags %u", *size, *flag);
            uint8_t *pinned = new_memory(CM_MEMORY_PINNED, *size);
            set_words(pinned, *size, 1);
            kernel_set(busy(stream), pinned, *size / 4, 2);
            cm_buffer *buffer = new_buffer_with(*size, *flag);
            assert_ok(cm_buffer_write(buffer, cm_all(), pinned, stream));
            assert_words(buffer, cm_all(), 2);

            kernel_set(busy(stream), pinned, *size / 4, 3);
            assert_ok(cm_buffer_read(buffer, cm_all(), pinned, stream));
            assert_ok(cm_stream_synchronize(stream));
            assert_int_equal(*(uint32_t *)(void *)pinned, 2);
        }
    }
}

BARE_TEST(staging_does_not_wait_for_another_streams_chunks)
{
    const size_t size = 4 * MIB;
    const uint8_t *bytes = new_noise(size);
    cm_buffer *stuck = new_buffer(size);
    cm_buffer *free_to_go = new_buffer(size);
    cm_stream stream = new_stream();
    assert_ok(cm_buffer_write(stuck, cm_all(), bytes, new_gated_stream()));
    assert_ok(cm_buffer_write(free_to_go, cm_all(), bytes, stream));
    assert_ok(cm_stream_synchronize(stream));
    assert_gate_closed();
    assert_holds(free_to_go, bytes);
}

/* False once the fault lies beyond the acquire. */
static bool write_follows_many_readers(uint64_t nth)
{
    cm_buffer *buffer = new_words(64, 7, CM_DEVICE), *seen[40];
    foreach (each, seen)
        *each = seen_by_kernel(buffer, new_stream());
    cm_stream stream = new_stream();
    cm_access access;
    cm_sim_fail(nth, false);
    cm_status status = cm_buffer_acquire_device(buffer, cm_all(), CM_OVERWRITE, stream, &access);
    bool failed = stop_failing();
    if (status == CM_OK) {
        kernel_set(stream, access.data, 16, 8);
        assert_ok(cm_release(&access));
        assert_ok(cm_stream_synchronize(stream));
    }
    foreach (each, seen)
        assert_words(*each, cm_all(), 7);
    release_owned();
    return failed;
}

SUITE_TEST(a_write_waits_for_its_readers_without_memory_to_list_them)
{
    needs_sim();
    uint64_t nth = 0;
    do
        note("operation %d", (int)++nth);
    while (write_follows_many_readers(nth));
}

BARE_TEST(a_write_that_many_reads_have_followed_still_holds_up_a_new_stream)
{
    cm_buffer *buffer = new_words(64, 7, CM_DEVICE), *seen[20];
    foreach (each, seen)
        *each = new_words(64, 0, CM_DEVICE);
    cm_stream reader = new_stream(), newcomer = new_stream();
    device_set(buffer, cm_all(), 8, new_gated_stream());
    foreach (each, seen)
        assert_ok(cm_buffer_copy(*each, cm_all(), buffer, cm_all(),
                                 each == &seen[19] ? newcomer : reader));
    assert_gate_closed();
    open_gate();
    foreach (each, seen)
        assert_words(*each, cm_all(), 8);
}

SUITE_TEST(a_failed_query_of_another_streams_read_fails_no_read)
{
    needs_sim();
    cm_buffer *buffer = new_words(64, 7, CM_DEVICE), *seen = new_words(64, 0, CM_DEVICE);
    cm_stream reader = new_stream();
    cm_access access;
    assert_ok(cm_buffer_wait(buffer, cm_all()));
    assert_ok(cm_buffer_copy(seen, cm_all(), buffer, cm_all(), new_gated_stream()));
    size_t failures = 0;
    for (int i = 0; i < 20; i++) {
        cm_sim_fail(i > 0, false); /* the first access needs memory */
        assert_ok(cm_buffer_acquire_device(buffer, cm_all(), CM_READ, reader, &access));
        failures += cm_sim_failed();
        cm_sim_fail(0, false);
        assert_ok(cm_release(&access));
    }
    assert_true(failures > 0);
    open_gate();
    assert_words(seen, cm_all(), 7);
}
