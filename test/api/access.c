#include "shapes.h"

#include <errands.h>
#include <suite.h>

static const cm_access zeroed;

SUITE_TEST(an_access_spans_its_region)
{
    cm_buffer *buffer = new_buffer(1000);
    cm_access *host = open_host(buffer, cm_range(100, 50), CM_READ);
    assert_ptr_equal(host->data, address_of(buffer, CM_HOST) + 100);
    assert_int_equal(host->size, 50);
    cm_access *box = open_device(buffer, cm_box(7, 4, 3, 10, 2, 100), CM_READ, NULL);
    assert_ptr_equal(box->data, address_of(buffer, CM_DEVICE) + 7);
    assert_int_equal(box->size, 100 + 20 + 4);
    assert_int_equal(open_host(buffer, (cm_region){0}, CM_READ)->size, 1000);
}

SUITE_TEST(only_stale_bytes_of_the_range_move)
{
    cm_buffer *buffer = new_words(1000, 1, CM_DEVICE);
    assert_words(buffer, cm_range(200, 100), 1);
    assert_moved(buffer, 0, 100);
    assert_words(buffer, cm_range(200, 100), 1);
    assert_moved(buffer, 0, 0);
    assert_words(buffer, cm_range(100, 400), 1);
    assert_moved(buffer, 0, 300);

    host_set(buffer, cm_range(240, 40), 2);
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_range(0, 250), CM_READ, NULL));
    assert_moved(buffer, 10, 0);
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ_WRITE, NULL));
    assert_moved(buffer, 30, 0);
}

SUITE_TEST(an_overwrite_fetches_nothing)
{
    cm_buffer *buffer = new_words(1000, 1, CM_DEVICE);
    host_set(buffer, cm_all(), 2);
    device_set(buffer, cm_all(), 3, NULL);
    assert_moved(buffer, 0, 0);
    assert_words(buffer, cm_all(), 3);
}

SUITE_TEST(unwritten_bytes_are_zeroed_where_they_are_read_and_then_newer_there)
{
    cm_buffer *buffer = new_buffer(1000);
    host_set(buffer, cm_range(400, 8), 1);
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ, NULL));
    assert_moved(buffer, 8, 0);
    assert_state(buffer, cm_range(0, 400), CM_STATE_DEVICE_NEWER);
    assert_words(buffer, cm_range(0, 400), 0);
    assert_words(buffer, cm_range(400, 8), 1);
    assert_moved(buffer, 0, 400);
}

SUITE_TEST(the_state_changes_at_the_acquire)
{
    cm_buffer *buffer = new_placed(new_noise(100), 100, ON_BOTH);
    open_host(buffer, cm_range(0, 10), CM_READ_WRITE);
    open_device(buffer, cm_range(10, 10), CM_OVERWRITE, NULL);
    open_host(buffer, cm_range(20, 10), CM_READ);
    assert_state(buffer, cm_range(0, 10), CM_STATE_HOST_NEWER);
    assert_state(buffer, cm_range(10, 10), CM_STATE_DEVICE_NEWER);
    assert_state(buffer, cm_range(20, 80), CM_STATE_SYNCED);
}

SUITE_TEST(a_sparse_device_write_keeps_the_bytes_between_its_rows)
{
    const cm_intent intents[] = {CM_OVERWRITE, CM_READ_WRITE};
    const cm_region box = cm_box(70, 5, 12, 11, 16, 200);
    foreach (intent, intents) {
        for (placement where = 0; where < PLACEMENTS; where++) {
            uint8_t *bytes = new_noise(4000);
            cm_buffer *buffer = new_placed(bytes, 4000, where);
            cm_access *access = open_device(buffer, box, *intent, NULL);
            size_t span = access->size;
            kernel_transform(NULL, access->data, box, 0, 42);
            drop(access);
            assert_state(buffer, cm_range(box.offset + box.width, 1), CM_STATE_DEVICE_NEWER);
            if (where == ON_HOST) {
                assert_state(buffer, cm_range(0, box.offset), CM_STATE_HOST_NEWER);
                assert_state(buffer, cm_range(box.offset + span, 10), CM_STATE_HOST_NEWER);
            }
            scatter(bytes, box, memset(new_noise(bytes_in(box)), 42, bytes_in(box)));
            assert_holds(buffer, bytes);
        }
    }
}

SUITE_TEST(a_sparse_device_read_uploads_its_bounding_range)
{
    cm_buffer *buffer = new_words(1000, 1, CM_HOST);
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_rect(100, 4, 3, 50), CM_READ, NULL));
    assert_moved(buffer, 104, 0);
    assert_state(buffer, cm_range(100, 104), CM_STATE_SYNCED);
}

SUITE_TEST(a_release_zeroes_the_access_and_a_stale_copy_is_refused)
{
    cm_buffer *buffer = new_buffer(8);
    cm_access *access = open_host(buffer, cm_all(), CM_OVERWRITE);
    cm_access copy = *access;
    assert_ok(cm_release(access));
    assert_memory_equal(access, &zeroed, sizeof zeroed);
    assert_ok(cm_release(access));

    open_host(buffer, cm_all(), CM_OVERWRITE);
    assert_status(CM_ERROR_INVALID, cm_release(&copy));
    assert_memory_equal(&copy, &zeroed, sizeof zeroed);
    assert_status(CM_ERROR_BUSY, try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ, NULL));
}

SUITE_TEST(a_stale_copy_is_refused_after_its_buffer_is_gone)
{
    cm_buffer *buffer = new_buffer(8);
    cm_access *access = open_device(buffer, cm_all(), CM_READ, NULL);
    cm_access copy = *access;
    drop(access);
    drop(buffer);
    assert_status(CM_ERROR_INVALID, cm_release(&copy));
}

SUITE_TEST(an_access_may_be_moved_and_released_by_another_thread)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_buffer(400);
    cm_access *access = open_device(buffer, cm_all(), CM_OVERWRITE, stream);
    kernel_set(busy(stream), access->data, 100, 5);
    cm_access moved = *access;
    *access = zeroed;

    run_errand(call_release, &moved);
    assert_words(buffer, cm_all(), 5);
}

SUITE_TEST(acquire_all_serves_a_kernel)
{
    cm_stream stream = new_stream();
    cm_buffer *source = new_words(400, 4, CM_HOST);
    cm_buffer *target = new_words(800, 1, CM_HOST);
    cm_request uses[] = {{source, CM_READ, {0}}, {target, CM_OVERWRITE, cm_range(400, 400)}};
    cm_access *accesses = new_accesses(2);
    assert_ok(cm_acquire_all(uses, 2, stream, accesses));
    kernel_copy(busy(stream), accesses[1].data, accesses[0].data, 400);
    assert_ok(cm_release_all(accesses, 2));
    assert_memory_equal(&accesses[1], &zeroed, sizeof zeroed);
    assert_words(target, cm_range(0, 400), 1);
    assert_words(target, cm_range(400, 400), 4);
    assert_moved(target, 0, 400);
}

SUITE_TEST(acquire_all_takes_all_or_none)
{
    cm_buffer *first = new_words(400, 1, CM_HOST);
    cm_buffer *second = new_words(400, 2, CM_HOST);
    cm_request uses[] = {{first, CM_OVERWRITE, {0}}, {second, CM_READ, cm_range(0, 401)}};
    cm_access *accesses = new_accesses(2);
    assert_status(CM_ERROR_RANGE, cm_acquire_all(uses, 2, NULL, accesses));
    uses[1].region = cm_all();
    open_host(second, cm_all(), CM_READ_WRITE);
    assert_status(CM_ERROR_BUSY, cm_acquire_all(uses, 2, NULL, accesses));
    uses[1].buffer = first;
    assert_status(CM_ERROR_BUSY, cm_acquire_all(uses, 2, NULL, accesses));

    assert_memory_equal(&accesses[0], &zeroed, sizeof zeroed);
    assert_state(first, cm_all(), CM_STATE_HOST_NEWER);
    assert_words(first, cm_all(), 1);
}

SUITE_TEST(acquire_all_goes_in_order_for_a_kernel_that_works_in_place)
{
    uint8_t *bytes = new_noise(400);
    cm_buffer *buffer = new_placed(bytes, 400, ON_HOST);
    cm_request uses[] = {{buffer, CM_READ, {0}}, {buffer, CM_OVERWRITE, {0}}};
    cm_access *accesses = new_accesses(2);
    assert_ok(cm_acquire_all(uses, 2, NULL, accesses));
    kernel_copy(NULL, accesses[1].data, accesses[0].data, 400);
    assert_ok(cm_release_all(accesses, 2));
    assert_moved(buffer, 400, 0);
    assert_holds(buffer, bytes);
}

SUITE_TEST(acquire_all_takes_from_none_to_the_limit)
{
    static cm_request uses[CM_MAX_REQUESTS + 1];
    cm_buffer *buffer = new_words(4 * COUNT_OF(uses), 1, CM_HOST);
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        uses[i] = (cm_request){buffer, CM_READ_WRITE, cm_range(4 * i, 4)};
    cm_access *accesses = new_accesses(COUNT_OF(uses));
    assert_ok(cm_acquire_all(NULL, 0, NULL, NULL));
    assert_ok(cm_release_all(NULL, 0));
    assert_status(CM_ERROR_RANGE, cm_acquire_all(uses, COUNT_OF(uses), NULL, accesses));
    assert_status(CM_ERROR_RANGE, cm_release_all(accesses, COUNT_OF(uses)));

    assert_ok(cm_acquire_all(uses, CM_MAX_REQUESTS, NULL, accesses));
    kernel_add(busy(NULL), accesses[0].data, CM_MAX_REQUESTS, 1);
    assert_ok(cm_release_all(accesses, CM_MAX_REQUESTS));
    assert_words(buffer, cm_range(0, 4 * CM_MAX_REQUESTS), 2);
}

SUITE_TEST(release_all_ends_every_access_and_returns_the_first_failure)
{
    cm_stream streams[] = {new_stream(), new_stream()};
    cm_buffer *buffer = new_buffer(1200);
    cm_access *accesses = new_accesses(4);
    assert_ok(cm_buffer_acquire_host(buffer, cm_range(800, 400), CM_OVERWRITE, &accesses[2]));
    set_words(accesses[2].data, 400, 6);
    accesses[3] = accesses[2];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(cm_buffer_acquire_device(buffer, cm_range(400 * i, 400), CM_OVERWRITE, streams[i],
                                           &accesses[i]));
        kernel_set(busy(streams[i]), accesses[i].data, 100, 6);
    }
    assert_status(CM_ERROR_INVALID, cm_release_all(accesses, 4));
    for (size_t i = 0; i < 4; i++)
        assert_memory_equal(&accesses[i], &zeroed, sizeof zeroed);
    assert_words(buffer, cm_all(), 6);
}
