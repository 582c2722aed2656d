/* No call's work grows faster than n log n. The program has its own build of the library, in which
 * the compiler counts each basic block that runs. It does not see into the C library. */
#include "heap.h"

#include <errands.h>
#include <suite.h>

#include <inttypes.h>

static _Thread_local uint64_t work;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the compiler's name for the hook */
void __sanitizer_cov_trace_pc(void)
{
    work++;
}

/* `job` returns the work of its measured part, which may grow by `factor` from `small` to `large`.
 */
static void assert_grows_at_most(uint64_t factor, uint64_t (*job)(size_t), size_t small,
                                 size_t large)
{
    uint64_t spent[2];
    for (int i = 0; i < 2; i++) {
        restart_with("backend", "sim");
        spent[i] = job(i ? large : small);
        release_owned();
    }
    print_message("%zu: %" PRIu64 " blocks; %zu: %" PRIu64 " blocks\n", small, spent[0], large,
                  spent[1]);
    assert_in_range(spent[1], 1, factor * spent[0]);
}

/* Each number below `count` once, in no order. */
static size_t scattered(size_t i, size_t count)
{
    const size_t prime = 7919;
    return i * prime % count;
}

enum {
    SIZE = 256
};

static cm_request requests[CM_MAX_REQUESTS];
static cm_access accesses[CM_MAX_REQUESTS];

static void add_one_to_each(size_t count)
{
    assert_ok(cm_acquire_all(requests, count, NULL, accesses));
    for (size_t i = 0; i < count; i++)
        kernel_add(NULL, accesses[i].data, accesses[i].size / 4, 1);
    assert_ok(cm_release_all(accesses, count));
}

static cm_status acquire_and_release(size_t count)
{
    cm_status status = cm_acquire_all(requests, count, NULL, accesses);
    return status == CM_OK ? cm_release_all(accesses, count) : status;
}

static void assert_each_holds(size_t count, uint32_t value)
{
    for (size_t i = 0; i < count; i++)
        assert_words(requests[i].buffer, requests[i].region, value);
}

static void request_two_ranges_of_each_buffer(size_t count)
{
    for (size_t i = 0; i < count; i += 2) {
        cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
        requests[i] = (cm_request){buffer, CM_READ_WRITE, cm_range(0, 64)};
        requests[i + 1] = (cm_request){buffer, CM_READ_WRITE, cm_range(128, 64)};
    }
}

SUITE_TEST(an_acquire_that_changes_no_state_allocates_nothing_for_its_requests)
{
    const uint64_t steps_of_any_call = 8; /* Its event, and memory for its list. */
    request_two_ranges_of_each_buffer(CM_MAX_REQUESTS);
    add_one_to_each(CM_MAX_REQUESTS);
    add_one_to_each(CM_MAX_REQUESTS);

    const size_t heap = heap_in_use();
    cm_sim_fail(steps_of_any_call + 1, false);
    const cm_status status = acquire_and_release(CM_MAX_REQUESTS);
    assert_false(cm_sim_failed());
    cm_sim_fail(0, false);
    assert_ok(status);
    assert_in_range(heap_in_use(), 0, heap + 4 * KIB);
    assert_each_holds(CM_MAX_REQUESTS, 3);
}

static uint64_t work_of_a_launch(size_t count)
{
    add_one_to_each(count);
    const uint64_t start = work;
    assert_ok(acquire_and_release(count));
    const uint64_t spent = work - start;
    assert_each_holds(count, 2);
    return spent;
}

static uint64_t two_ranges_of_each_buffer(size_t count)
{
    request_two_ranges_of_each_buffer(count);
    return work_of_a_launch(count);
}

SUITE_TEST(an_acquire_of_two_ranges_of_each_buffer_is_linear)
{
    assert_grows_at_most(20, two_ranges_of_each_buffer, CM_MAX_REQUESTS / 16, CM_MAX_REQUESTS);
}

static void request_buffers(size_t count, size_t (*order)(size_t, size_t))
{
    for (size_t i = 0; i < count; i++)
        requests[order(i, count)] =
            (cm_request){new_words(SIZE, 1, CM_DEVICE), CM_READ_WRITE, cm_all()};
}

static size_t forward(size_t i, size_t count)
{
    (void)count;
    return i;
}

static size_t backward(size_t i, size_t count)
{
    return count - 1 - i;
}

static size_t (*const orders[])(size_t, size_t) = {forward, backward, scattered};
static size_t order_in_use;

static uint64_t buffers_in_some_order(size_t count)
{
    request_buffers(count, orders[order_in_use]);
    return work_of_a_launch(count);
}

SUITE_TEST(an_acquire_is_linear_in_any_order_of_buffers)
{
    for (order_in_use = 0; order_in_use < COUNT_OF(orders); order_in_use++)
        assert_grows_at_most(20, buffers_in_some_order, CM_MAX_REQUESTS / 16, CM_MAX_REQUESTS);
}

static cm_status acquire_the_most(void *unused)
{
    (void)unused;
    return acquire_and_release(CM_MAX_REQUESTS);
}

SUITE_TEST(the_most_requests_fit_on_a_small_stack)
{
    foreach (order, orders) {
        request_buffers(CM_MAX_REQUESTS, *order);
        for (size_t i = 0; i < CM_MAX_REQUESTS; i += 2)
            host_set(requests[i].buffer, cm_range(64, 64), 1);
        finish_errand(start_errand_with_stack(acquire_the_most, NULL, 64 * KIB));
        for (size_t i = 0; i < CM_MAX_REQUESTS; i++)
            assert_state(requests[i].buffer, cm_all(), CM_STATE_DEVICE_NEWER);
        assert_each_holds(CM_MAX_REQUESTS, 1);
        release_owned();
    }
}

/* With a seed, none of them finishes meanwhile. */
static uint64_t small_writes_on_a_stream_each(size_t count)
{
    enum {
        WRITES = 100,
        WORDS = 16
    };
    uint32_t words[WRITES][WORDS];
    struct lane {
        cm_buffer *buffer;
        cm_stream stream;
    } *lanes = (void *)new_memory(CM_MEMORY_PAGEABLE, count * sizeof *lanes);
    for (size_t i = 0; i < count; i++)
        lanes[i] = (struct lane){new_buffer(sizeof words), new_stream()};

    const uint64_t start = work;
    for (uint32_t write = 0; write < WRITES; write++) {
        const cm_region range = cm_range(write * sizeof words[0], sizeof words[0]);
        set_words(words[write], range.width, write);
        for (size_t i = 0; i < count; i++)
            assert_ok(cm_buffer_write(lanes[i].buffer, range, words[write], lanes[i].stream));
    }
    const uint64_t spent = work - start;
    for (size_t i = 0; i < count; i++)
        assert_holds(lanes[i].buffer, words);
    return spent;
}

SUITE_TEST(a_small_write_costs_the_same_however_many_are_queued)
{
    assert_grows_at_most(13, small_writes_on_a_stream_each, 20, 200);
}

static cm_side side_in_use;

static uint64_t disjoint_open_accesses(size_t count)
{
    cm_buffer *buffer = new_words(8 * count, 1, side_in_use);
    cm_access *open = (cm_access *)new_memory(CM_MEMORY_PAGEABLE, count * sizeof *open);
    const uint64_t start = work;
    for (size_t i = 0; i < count; i++)
        assert_ok(acquire_on(buffer, side_in_use, cm_range(8 * scattered(i, count), 8),
                             CM_OVERWRITE, NULL, &open[i]));
    for (size_t i = 0; i < count; i++)
        assert_status(CM_ERROR_BUSY,
                      try_acquire(buffer, side_in_use, cm_range(8 * i + 7, 1), CM_READ, NULL));
    for (size_t i = 0; i < count; i++) {
        cm_access *access = &open[scattered(i, count)];
        set_words(access->data, access->size, 2);
        assert_ok(cm_release(access));
    }
    const uint64_t spent = work - start;
    assert_words(buffer, cm_all(), 2);
    return spent;
}

SUITE_TEST(open_accesses_on_one_buffer_cost_n_log_n)
{
    for (side_in_use = CM_HOST; side_in_use <= CM_DEVICE; side_in_use++)
        assert_grows_at_most(16, disjoint_open_accesses, 2000, 20000);
}

static uint64_t dropping_views_and_shrinking(size_t count)
{
    cm_buffer *buffer = new_words(8 * (count + 1), 1, CM_DEVICE);
    cm_buffer **views = (cm_buffer **)new_memory(CM_MEMORY_PAGEABLE, count * sizeof(cm_buffer *));
    const uint64_t start = work;
    for (size_t i = 0; i < count; i++) {
        const size_t number = scattered(i, count);
        assert_ok(cm_buffer_view(buffer, cm_range(8 * (number + 1), 8), &views[number]));
    }
    for (size_t left = count; left > 0; left--) {
        assert_status(CM_ERROR_BUSY, cm_buffer_resize(buffer, 8 * left + 7, NULL));
        cm_buffer_decref(views[left - 1]);
        assert_ok(cm_buffer_resize(buffer, 8 * left, NULL));
    }
    const uint64_t spent = work - start;
    assert_int_equal(cm_buffer_size(buffer), 8);
    assert_words(buffer, cm_all(), 1);
    return spent;
}

SUITE_TEST(dropping_views_and_shrinking_costs_n_log_n)
{
    assert_grows_at_most(16, dropping_views_and_shrinking, 3000, 30000);
}

static uint64_t reading_two_distant_rows(size_t fragments)
{
    const size_t size = 8 * fragments;
    cm_buffer *buffer = new_words(size, 1, CM_DEVICE);
    for (size_t offset = 0; offset < size; offset += 16) {
        cm_access access;
        assert_ok(cm_buffer_acquire_host(buffer, cm_range(offset, 8), CM_OVERWRITE, &access));
        set_words(access.data, access.size, 2);
        assert_ok(cm_release(&access));
    }
    uint32_t words[4];
    const uint64_t start = work;
    assert_ok(cm_buffer_read(buffer, cm_rect(4, 8, 2, size - 16), words, NULL));
    const uint64_t spent = work - start;
    assert_bytes_at(words, ((uint32_t[]){2, 1, 2, 1}), sizeof words);
    return spent;
}

SUITE_TEST(a_sparse_read_costs_by_its_rows)
{
    assert_grows_at_most(3, reading_two_distant_rows, 500, 500000);
}

static void access_a_little(cm_buffer *buffer, size_t size, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const cm_side side = i % 2 ? CM_HOST : CM_DEVICE;
        const cm_region range = cm_range(scattered(i, size / SIZE) * SIZE, SIZE);
        cm_access access;
        assert_ok(acquire_on(buffer, side, range, CM_READ_WRITE, NULL, &access));
        if (side == CM_HOST)
            memset(access.data, 1, SIZE);
        else
            kernel_set(NULL, access.data, SIZE / 4, 2);
        assert_ok(cm_release(&access));
    }
}

/* The first access on each side takes in all of it, once. */
static uint64_t check_small_accesses(size_t size)
{
    restart_with("check", "1");
    cm_buffer *buffer = new_buffer(size);
    assert_ok(cm_buffer_fill(buffer, cm_all(), "ab", 2, NULL));
    access_a_little(buffer, size, 2);
    const uint64_t start = work;
    access_a_little(buffer, size, 500);
    return work - start;
}

SUITE_TEST(checking_a_small_access_does_not_depend_on_the_size_of_the_buffer)
{
    assert_grows_at_most(2, check_small_accesses, 2 * MIB, 128 * MIB);
}
