#include <suite.h>

SUITE_TEST(a_buffers_traffic_also_counts_for_the_process)
{
    const uint64_t expected[] = {[CM_COUNT_UPLOADS] = 1,
                                 [CM_COUNT_UPLOAD_BYTES] = 400,
                                 [CM_COUNT_DOWNLOADS] = 2,
                                 [CM_COUNT_DOWNLOAD_BYTES] = 48,
                                 [CM_COUNT_DEVICE_COPY_BYTES] = 100};
    uint64_t before[COUNT_OF(expected)];
    for (cm_counter counter = 0; counter < COUNT_OF(expected); counter++)
        before[counter] = cm_count(NULL, counter);

    cm_buffer *buffer = new_words(400, 1, CM_HOST);
    device_add(buffer, cm_all(), 1, NULL);
    assert_ok(cm_buffer_copy(buffer, cm_range(0, 100), buffer, cm_range(200, 100), NULL));
    assert_words(buffer, cm_range(0, 40), 2);
    assert_words(buffer, cm_range(100, 8), 2);
    for (cm_counter counter = 0; counter < COUNT_OF(expected); counter++) {
        note("counter %d", counter);
        assert_int_equal(cm_count(buffer, counter), expected[counter]);
        assert_int_equal(cm_count(NULL, counter) - before[counter], expected[counter]);
    }
}

SUITE_TEST(between_buffers_a_download_counts_for_the_source_and_the_rest_for_the_target)
{
    cm_buffer *device = new_words(400, 1, CM_DEVICE);
    cm_buffer *host = new_words(400, 2, CM_HOST);
    cm_buffer *target = new_buffer(400);
    assert_ok(cm_buffer_copy(target, cm_all(), host, cm_all(), NULL));
    assert_ok(cm_buffer_copy(target, cm_all(), device, cm_all(), NULL));
    assert_ok(cm_buffer_transfer(target, CM_HOST, cm_all(), device, CM_DEVICE, cm_all(), NULL));
    assert_moved(target, 400, 0);
    assert_moved(host, 0, 0);
    assert_moved(device, 0, 400);
    assert_int_equal(cm_count(target, CM_COUNT_DEVICE_COPY_BYTES), 400);
    assert_int_equal(cm_count(device, CM_COUNT_DEVICE_COPY_BYTES), 0);
}

SUITE_TEST(a_copy_of_synced_bytes_stays_on_the_device)
{
    cm_buffer *source = new_placed(new_noise(400), 400, ON_BOTH);
    cm_buffer *target = new_words(400, 1, CM_HOST);
    assert_ok(cm_buffer_copy(target, cm_all(), source, cm_all(), NULL));
    assert_ok(cm_buffer_read(source, cm_all(), new_noise(400), NULL));
    assert_moved(source, 0, 0);
    assert_moved(target, 0, 0);
}

SUITE_TEST(only_the_librarys_own_work_counts_as_launches)
{
    cm_buffer *source = new_words(400, 1, CM_DEVICE);
    cm_buffer *target = new_words(400, 2, CM_DEVICE);
    uint64_t before = cm_count(NULL, CM_COUNT_LAUNCHES);
    device_add(source, cm_all(), 1, NULL);
    assert_int_equal(cm_count(NULL, CM_COUNT_LAUNCHES), before);
    assert_ok(cm_buffer_copy(target, cm_all(), source, cm_all(), NULL));
    assert_ok(cm_buffer_copy(target, cm_range(0, 40), source, cm_rect(0, 4, 10, 8), NULL));
    assert_ok(cm_buffer_fill(target, cm_all(), "abcd", 4, NULL));
    assert_int_equal(cm_count(NULL, CM_COUNT_LAUNCHES), before + 3);
}

SUITE_TEST(memory_in_use_is_the_sum_over_buffers)
{
    cm_buffer *a = new_words(2 * MIB, 1, CM_HOST); /* a small shadow would bring its slab along */
    cm_buffer *b = new_buffer(70000);
    assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), 2);
    assert_int_equal(cm_count(b, CM_COUNT_HOST_BYTES), 0);
    for (cm_counter bytes = CM_COUNT_DEVICE_BYTES; bytes <= CM_COUNT_HOST_BYTES; bytes++)
        assert_int_equal(cm_count(NULL, bytes), cm_count(a, bytes) + cm_count(b, bytes));
}

SUITE_TEST(process_and_unknown_counters_are_zero_for_a_buffer)
{
    const cm_counter counters[] = {CM_COUNT_LIVE_BUFFERS,
                                   CM_COUNT_CACHED_DEVICE_BYTES,
                                   CM_COUNT_CACHED_HOST_BYTES,
                                   CM_COUNT_BACKEND_ALLOCATIONS,
                                   CM_COUNT_PIN_FAILURES,
                                   CM_COUNT_EVENTS,
                                   CM_COUNT_STAGING_BYTES,
                                   CM_COUNT_LAUNCHES,
                                   1000};
    cm_buffer *buffer = new_words(400, 1, CM_HOST);
    drop(seen_by_kernel(buffer, NULL));
    assert_true(cm_count(NULL, CM_COUNT_EVENTS) > 0);
    foreach (counter, counters)
        assert_int_equal(cm_count(buffer, *counter), 0);
    assert_int_equal(cm_count(NULL, 1000), 0);
    assert_int_equal(cm_count(NULL, (cm_counter)-1), 0);
}

SUITE_TEST(a_wait_gives_the_events_of_finished_work_back)
{
    cm_stream stream = new_stream();
    const uint64_t before = cm_count(NULL, CM_COUNT_EVENTS);
    for (int i = 0; i < 3000; i++) {
        cm_buffer *buffer = new_buffer(256);
        host_set(buffer, cm_all(), 1);
        assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ, stream));
        assert_ok(cm_buffer_wait(buffer, cm_all()));
    }
    assert_in_range(cm_count(NULL, CM_COUNT_EVENTS), 0, before + 16);
}
