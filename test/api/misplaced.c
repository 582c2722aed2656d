/* Streams of the wrong device, and lists that do not fit. */
#include <suite.h>

enum {
    SIZE = 4000,
    DEVICES = 4
};

static void assert_reach(cm_status status, int stream_device, int buffer_device)
{
    if (stream_device / 2 == buffer_device / 2) {
        assert_ok(status);
        return;
    }
    char text[96];
    snprintf(text, sizeof text,
             "stream is on device %d, which cannot reach the buffer on device %d", stream_device,
             buffer_device);
    assert_status(CM_ERROR_INVALID, status);
    assert_message_has(text);
}

SUITE_TEST(only_a_buffers_device_and_its_peers_may_acquire_it)
{
    needs_sim();
    restart_with("sim_devices", "4", "sim_seed", "1");
    for (int pair = 0; pair < DEVICES * DEVICES; pair++) {
        int home = pair / DEVICES, visitor = pair % DEVICES;
        cm_stream own_stream = new_stream_on(home), stream = new_stream_on(visitor);
        cm_buffer *buffer = new_buffer_on(home, SIZE), *local = new_buffer_on(visitor, SIZE);
        device_set(local, cm_all(), 1, stream);
        for (int idle = 0; idle <= 1; idle++) {
            note("a buffer on %d, a stream on %d, idle %d", home, visitor, idle);
            device_set(buffer, cm_all(), 1, own_stream);
            if (idle)
                assert_ok(cm_buffer_wait(buffer, cm_all()));
            for (cm_intent intent = CM_READ; intent <= CM_READ_WRITE; intent += 2)
                assert_reach(try_acquire(buffer, CM_DEVICE, cm_all(), intent, stream), visitor,
                             home);
            const cm_request requests[] = {{local, CM_READ, {0}}, {buffer, CM_READ, {0}}};
            cm_access *accesses = new_accesses(2);
            assert_reach(cm_acquire_all(requests, 2, stream, accesses), visitor, home);
            assert_ok(cm_release_all(accesses, 2));
            host_set(local, cm_all(), 2);
            assert_words(buffer, cm_all(), 1);
        }
    }
}

SUITE_TEST(any_device_may_acquire_a_single_copy)
{
    needs_sim();
    restart_with("sim_devices", "4");
    cm_buffer *buffer = new_buffer_with(SIZE, CM_BUFFER_SINGLE_COPY);
    host_set(buffer, cm_all(), 0);
    for (int device = 0; device < DEVICES; device++)
        device_add(buffer, cm_all(), 1, new_stream_on(device));
    assert_words(buffer, cm_all(), DEVICES);
}

SUITE_TEST(a_device_acquire_refuses_an_index_buffer_that_is_too_short)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    cm_buffer *list = new_named_buffer("picks", 40);
    host_set(list, cm_all(), 0);
    const struct {
        cm_buffer *list;
        size_t index_size, most;
    } rows[] = {{list, 4, 10}, {list, 8, 5}, {new_view(list, cm_range(8, 16)), 4, 4}};
    foreach (row, rows) {
        note("row %td", row - rows);
        cm_region region = cm_indexed_by(row->list, row->index_size, row->most, 4);
        assert_ok(try_acquire(buffer, CM_DEVICE, region, CM_READ, stream));
        region.rows++;
        assert_status(CM_ERROR_RANGE, try_acquire(buffer, CM_DEVICE, region, CM_READ, stream));
        assert_message_has("do not fit", "picks");
        const cm_request requests[] = {{list, CM_READ, {0}}, {buffer, CM_READ_WRITE, region}};
        assert_status(CM_ERROR_RANGE, cm_acquire_all(requests, 2, stream, new_accesses(2)));
        assert_message_has("requests[1]", "do not fit");
    }
}

static cm_buffer *new_list(const int32_t indices[4])
{
    return new_placed((const uint8_t *)indices, 4 * sizeof *indices, ON_DEVICE);
}

SUITE_TEST(a_skipped_index_counts_for_the_buffer_whose_record_it_was_to_pick)
{
    cm_stream stream = new_stream();
    cm_buffer *target = new_words(SIZE, 1, CM_DEVICE), *source = new_words(SIZE, 2, CM_DEVICE);
    cm_buffer *one_bad = new_list((int32_t[]){0, -1, 2, 3});
    cm_buffer *two_bad = new_list((int32_t[]){SIZE, 1, SIZE, 3});
    uint64_t before = cm_count(NULL, CM_COUNT_SKIPPED_INDICES);
    assert_ok(
        cm_buffer_copy(target, cm_indexed_by(one_bad, 4, 4, 4), source, cm_range(0, 16), stream));
    assert_ok(
        cm_buffer_copy(target, cm_range(16, 16), source, cm_indexed_by(two_bad, 4, 4, 4), stream));
    assert_ok(cm_stream_synchronize(stream));
    assert_int_equal(cm_count(target, CM_COUNT_SKIPPED_INDICES), 1);
    assert_int_equal(cm_count(source, CM_COUNT_SKIPPED_INDICES), 2);
    assert_int_equal(cm_count(one_bad, CM_COUNT_SKIPPED_INDICES), 0);
    assert_int_equal(cm_count(two_bad, CM_COUNT_SKIPPED_INDICES), 0);
    assert_int_equal(cm_count(NULL, CM_COUNT_SKIPPED_INDICES) - before, 3);
    assert_status(CM_ERROR_RANGE, cm_buffer_wait(target, cm_all()));
    assert_bytes_at(open_host(target, cm_range(0, 32), CM_READ)->data,
                    ((uint32_t[]){2, 1, 2, 2, 1, 2, 1, 2}), 32);
}
