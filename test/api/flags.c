/* Lazy, pageable, write-combined and single-copy buffers. */
#include <suite.h>

SUITE_TEST(every_kind_of_buffer_goes_round_and_grows)
{
    const uint32_t kinds[] = {CM_BUFFER_PAGEABLE, CM_BUFFER_WRITE_COMBINED, CM_BUFFER_SINGLE_COPY,
                              CM_BUFFER_SINGLE_COPY | CM_BUFFER_WRITE_COMBINED, 0};
    foreach (kind, kinds) {
        for (uint32_t lazy = 0; lazy <= CM_BUFFER_LAZY_DEVICE; lazy += CM_BUFFER_LAZY_DEVICE) {
            note("flags %u", *kind | lazy);
            cm_stream stream = new_stream();
            cm_buffer *buffer = new_buffer_with(4000, *kind | lazy);
            host_set(buffer, cm_all(), 1);
            device_add(buffer, cm_all(), 1, stream);
            assert_ok(cm_buffer_resize(buffer, 40000, stream));
            assert_words(buffer, cm_range(0, 4000), 2);
            assert_int_equal(kind_of(address_of(buffer, CM_HOST)),
                             *kind == CM_BUFFER_PAGEABLE ? CM_MEMORY_PAGEABLE : CM_MEMORY_PINNED);
        }
    }
}

SUITE_TEST(a_lazy_buffer_lives_on_the_host_until_the_device_needs_it)
{
    cm_buffer *buffer = new_buffer_with(300, CM_BUFFER_LAZY_DEVICE);
    assert_ok(cm_buffer_resize(buffer, 3000, NULL));
    assert_false(cm_buffer_has_side(buffer, CM_HOST));
    assert_ok(cm_buffer_fill(buffer, cm_range(0, 96), &(uint32_t){1}, 4, NULL));
    assert_ok(cm_buffer_write(buffer, cm_range(96, 4), &(uint32_t){1}, NULL));
    assert_ok(
        cm_buffer_copy(buffer, cm_range(100, 100), new_words(100, 1, CM_DEVICE), cm_all(), NULL));
    assert_false(cm_buffer_has_side(buffer, CM_DEVICE));
    assert_state(buffer, cm_all(), CM_STATE_HOST_NEWER);
    assert_words(buffer, cm_range(0, 200), 1);

    assert_ok(cm_buffer_prefetch(buffer, cm_all(), CM_DEVICE, NULL));
    assert_true(cm_buffer_has_side(buffer, CM_DEVICE));
    assert_moved(buffer, 200, 0);
}

SUITE_TEST(a_single_copy_is_never_stale)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_buffer_with(4000, CM_BUFFER_SINGLE_COPY);
    assert_true(cm_buffer_has_side(buffer, CM_HOST) && cm_buffer_has_side(buffer, CM_DEVICE));
    assert_state(buffer, cm_all(), CM_STATE_UNWRITTEN);
    host_set(buffer, cm_all(), 1);
    assert_state(buffer, cm_all(), CM_STATE_SYNCED);
    const uint8_t *host = address_of(buffer, CM_HOST);
    device_add(buffer, cm_all(), 1, stream);
    assert_state(buffer, cm_all(), CM_STATE_SYNCED);
    assert_ok(cm_buffer_device_to_host(buffer, cm_all(), NULL));
    assert_words_at(host, 4000, 2);
    assert_moved(buffer, 0, 0);
    assert_int_equal(cm_count(buffer, CM_COUNT_DEVICE_BYTES), 0);
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_evict(buffer, CM_HOST, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_evict(buffer, CM_DEVICE, NULL));
}

SUITE_TEST(the_host_waits_for_kernels_that_read_a_single_copy)
{
    cm_buffer *buffer = new_buffer_with(4000, CM_BUFFER_SINGLE_COPY);
    host_set(buffer, cm_all(), 1);
    cm_buffer *seen = seen_by_kernel(buffer, new_stream());
    host_set(buffer, cm_all(), 2);
    assert_words(seen, cm_all(), 1);
}

SUITE_TEST(flags_that_contradict_each_other_are_refused)
{
    const uint32_t pinning[] = {CM_BUFFER_WRITE_COMBINED, CM_BUFFER_SINGLE_COPY,
                                CM_BUFFER_PIN_WRAPPED};
    cm_buffer *buffer = NULL;
    foreach (flag, pinning) {
        cm_buffer_options options = {.flags = CM_BUFFER_PAGEABLE | *flag};
        assert_status(CM_ERROR_INVALID, cm_buffer_create(8, &options, &buffer));
    }
    cm_buffer_options options = {.flags = CM_BUFFER_WRITE_COMBINED};
    assert_status(CM_ERROR_INVALID,
                  cm_buffer_wrap(CM_HOST, new_noise(8), 8, NULL, NULL, &options, &buffer));
}

SUITE_TEST(calls_that_touch_no_bytes_make_no_side)
{
    cm_buffer *lazy = new_buffer_with(MIB, CM_BUFFER_LAZY_DEVICE);
    assert_ok(try_acquire(lazy, CM_HOST, cm_range(8, 0), CM_READ_WRITE, NULL));
    assert_false(cm_buffer_has_side(new_clone(lazy, NULL), CM_HOST));

    cm_buffer *held = new_buffer(MIB);
    open_host(held, cm_all(), CM_OVERWRITE);
    const cm_request requests[] = {{lazy, CM_OVERWRITE, cm_all()}, {held, CM_READ, cm_all()}};
    assert_status(CM_ERROR_BUSY, cm_acquire_all(requests, 2, NULL, new_accesses(2)));
    assert_false(cm_buffer_has_side(lazy, CM_HOST));
    assert_false(cm_buffer_has_side(lazy, CM_DEVICE));
}
