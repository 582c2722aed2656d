/* No call's work grows faster than n log n. The program has its own build of the library, in which
 * the compiler counts each basic block that runs. It does not see into the C library. */
#include "heap.h"

#include <errands.h>
#include <step_flags.h>
#include <suite.h>

#include <inttypes.h>

static _Thread_local uint64_t work;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the compiler's name for the hook */
void __sanitizer_cov_trace_pc(void)
{
    work++;
}

/* Freed bytes stay counted, so that a call's temporaries show. */
static _Thread_local uint64_t allocated;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);

void *__wrap_malloc(size_t size)
{
    allocated += size;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    allocated += count * size;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    allocated += size;
    return __real_realloc(memory, size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    allocated += size;
    return __real_aligned_alloc(alignment, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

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
    assert_false(stop_failing());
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

/* The last of some reads on stream 0. The host never waits for the other. */
static uint64_t read_after_fills_on(size_t stream)
{
    const size_t count = 100;
    cm_stream streams[] = {new_stream(), new_stream()};
    for (size_t i = 0; i < count; i++) {
        requests[i] = (cm_request){new_buffer(SIZE), CM_READ, cm_all()};
        assert_ok(cm_buffer_fill(requests[i].buffer, cm_all(), &(uint32_t){1}, 4, streams[stream]));
    }
    uint64_t start = 0;
    for (int i = 0; i < 16; i++) {
        assert_ok(cm_stream_synchronize(streams[0]));
        start = work;
        assert_ok(cm_acquire_all(requests, count, streams[0], accesses));
        assert_ok(cm_release_all(accesses, count));
    }
    return work - start;
}

SUITE_TEST(constants_cost_no_more_for_having_been_written_on_another_stream)
{
    assert_grows_at_most(1, read_after_fills_on, 0, 1);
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

typedef struct cost {
    uint64_t blocks, bytes;
} cost;

/* It includes the simulated kernels, whenever they run. */
static cost cost_so_far(void)
{
    assert_ok(cm_stream_synchronize(NULL));
    return (cost){work, allocated};
}

static cost cost_since(cost start)
{
    const cost now = cost_so_far();
    return (cost){now.blocks - start.blocks, now.bytes - start.bytes};
}

/* It judges both work and memory. With one copy thread, no count depends on timing. */
static void assert_cost_grows_at_most(uint64_t factor, cost (*job)(size_t), size_t small,
                                      size_t large)
{
    cost spent[2];
    for (int i = 0; i < 2; i++) {
        restart_with("backend", "sim", "copy_threads", "1");
        spent[i] = job(i ? large : small);
        release_owned();
        print_message("%zu: %" PRIu64 " blocks, %" PRIu64 " bytes%s", i ? large : small,
                      spent[i].blocks, spent[i].bytes, i ? "\n" : "; ");
    }
    assert_in_range(spent[1].blocks, 1, factor * spent[0].blocks);
    assert_in_range(spent[1].bytes, 1, factor * spent[0].bytes);
}

/* Its copies bring `ones` words of 1 to a target of zeros. */
typedef struct batch {
    cm_copy *copies;
    size_t count, ones;
    cm_buffer *target;
} batch;

static batch new_batch(size_t count, size_t target_size)
{
    return (batch){.copies = (cm_copy *)new_memory(CM_MEMORY_PAGEABLE, count * sizeof(cm_copy)),
                   .target = new_words(target_size, 0, CM_DEVICE)};
}

static void add_copy(batch *made, cm_region region, cm_buffer *source, cm_combine combine)
{
    made->copies[made->count++] =
        (cm_copy){made->target, region, source, cm_all(), combine, CM_TYPE_UINT32, {0}};
    made->ones += cm_buffer_size(source) / 4;
}

static void assert_all_arrived(const batch *done)
{
    const cm_access *access = open_host(done->target, cm_all(), CM_READ);
    size_t sum = 0;
    for (size_t i = 0; i < access->size / 4; i++)
        sum += ((const uint32_t *)access->data)[i];
    assert_int_equal(sum, done->ones);
}

static batch (*batch_in_use)(size_t);

static cost making_a_plan(size_t count)
{
    const batch made = batch_in_use(count);
    const cost start = cost_so_far();
    new_plan(made.copies, made.count);
    return cost_since(start);
}

static cost running_a_plan(size_t count)
{
    const batch made = batch_in_use(count);
    cm_plan *plan = new_plan(made.copies, made.count);
    const cost start = cost_so_far();
    assert_ok(cm_plan_run(plan, NULL));
    const cost spent = cost_since(start);
    assert_all_arrived(&made);
    return spent;
}

static cost copying_all(size_t count)
{
    const batch made = batch_in_use(count);
    const cost start = cost_so_far();
    assert_ok(cm_copy_all(made.copies, made.count, NULL));
    const cost spent = cost_since(start);
    assert_all_arrived(&made);
    return spent;
}

/* Sixteen times the count fills arrays that double equally well. Its square would be 256. */
static void assert_batch_costs_n_log_n(batch (*make)(size_t), size_t count)
{
    cost (*const jobs[])(size_t) = {making_a_plan, running_a_plan, copying_all};
    batch_in_use = make;
    foreach (job, jobs) {
        note("job %td", job - jobs);
        assert_cost_grows_at_most(26, *job, count, 16 * count);
    }
}

static batch scattered_ranges(size_t count)
{
    batch made = new_batch(count, 16 * count);
    cm_buffer *source = new_words(8, 1, CM_DEVICE);
    for (size_t i = 0; i < count; i++)
        add_copy(&made, cm_range(16 * scattered(i, count), 8), source, CM_COMBINE_REPLACE);
    return made;
}

SUITE_TEST(a_batch_of_many_copies_costs_n_log_n)
{
    assert_batch_costs_n_log_n(scattered_ranges, CM_MAX_COPIES / 16);
}

static batch a_source_for_each_copy(size_t count)
{
    batch made = new_batch(count, 8 * count);
    for (size_t i = 0; i < count; i++)
        add_copy(&made, cm_range(8 * scattered(i, count), 8), new_words(8, 1, CM_DEVICE),
                 CM_COMBINE_REPLACE);
    return made;
}

SUITE_TEST(a_batch_of_many_buffers_costs_n_log_n)
{
    assert_batch_costs_n_log_n(a_source_for_each_copy, 256);
}

/* Each source gets its tally of skipped indices in the first run. */
static batch a_gather_from_each_source(size_t count)
{
    batch made = a_source_for_each_copy(count);
    cm_buffer *list = new_words(4, 0, CM_DEVICE);
    for (size_t i = 0; i < count; i++)
        made.copies[i].source_region = cm_indexed_by(list, 4, 1, 8);
    return made;
}

SUITE_TEST(a_batch_that_gathers_from_many_buffers_costs_n_log_n)
{
    assert_batch_costs_n_log_n(a_gather_from_each_source, 256);
}

static batch a_pageable_source(size_t count)
{
    batch made = new_batch(count, 16 * count);
    cm_buffer *source = new_buffer_with(8, CM_BUFFER_PAGEABLE | CM_BUFFER_LAZY_DEVICE);
    host_set(source, cm_all(), 1);
    for (size_t i = 0; i < count; i++)
        add_copy(&made, cm_range(16 * scattered(i, count), 8), source, CM_COMBINE_SUM);
    return made;
}

SUITE_TEST(a_batch_that_goes_copy_by_copy_costs_n_log_n)
{
    assert_batch_costs_n_log_n(a_pageable_source, 512);
}

static batch a_pageable_source_for_each_copy(size_t count)
{
    batch made = new_batch(count, 8 * count);
    for (size_t i = 0; i < count; i++) {
        cm_buffer *source = new_buffer_with(8, CM_BUFFER_PAGEABLE | CM_BUFFER_LAZY_DEVICE);
        host_set(source, cm_all(), 1);
        add_copy(&made, cm_range(8 * scattered(i, count), 8), source,
                 i % 2 ? CM_COMBINE_SUM : CM_COMBINE_REPLACE);
    }
    return made;
}

SUITE_TEST(a_batch_of_many_buffers_that_goes_copy_by_copy_costs_n_log_n)
{
    assert_batch_costs_n_log_n(a_pageable_source_for_each_copy, 256);
}

/* Each source wraps the same word, and so does the list of its gather. */
static batch gathers_from_shared_memory(size_t count)
{
    batch made = new_batch(count, 4 * count);
    uint8_t *one = new_copy(CM_MEMORY_DEVICE, &(uint32_t){1}, 4);
    for (size_t i = 0; i < count; i++) {
        cm_region first = cm_indexed_by(new_wrap(CM_DEVICE, one, 4, 0), 4, 1, 4);
        first.index_base = 1;
        add_copy(&made, cm_range(4 * i, 4), new_wrap(CM_DEVICE, one, 4, 0), CM_COMBINE_REPLACE);
        made.copies[i].source_region = first;
    }
    return made;
}

SUITE_TEST(a_batch_of_many_buffers_that_share_memory_costs_n_log_n)
{
    assert_batch_costs_n_log_n(gathers_from_shared_memory, 128);
}

/* Each column's bounding range overlaps all the others. */
static batch columns_of_one_array(size_t count)
{
    batch made = new_batch(count, 4 * 8 * count);
    cm_buffer *source = new_words(4 * 4, 1, CM_DEVICE);
    for (size_t i = 0; i < count; i++)
        add_copy(&made, cm_rect(8 * scattered(i, count), 4, 4, 8 * count), source,
                 CM_COMBINE_REPLACE);
    return made;
}

SUITE_TEST(a_batch_of_interleaved_copies_costs_n_log_n)
{
    assert_batch_costs_n_log_n(columns_of_one_array, 1024);
}

static size_t repeats_in_use;

static batch summed_indices(size_t count)
{
    const size_t words = repeats_in_use < count ? count / repeats_in_use : 1;
    int32_t *indices = (int32_t *)new_memory(CM_MEMORY_PAGEABLE, count * sizeof *indices);
    for (size_t i = 0; i < count; i++)
        indices[i] = (int32_t)scattered(i, words);
    batch made = new_batch(1, 4 * words);
    add_copy(&made, cm_indexed(indices, sizeof *indices, count, 4),
             new_words(4 * count, 1, CM_DEVICE), CM_COMBINE_SUM);
    return made;
}

SUITE_TEST(a_sum_by_many_indices_costs_n_log_n_however_often_they_repeat)
{
    const size_t repeats[] = {1, 8, SIZE_MAX};
    foreach (each, repeats) {
        repeats_in_use = *each;
        assert_batch_costs_n_log_n(summed_indices, 8192);
    }
}

/* The range lies in a gap among the listed words. */
static batch summed_indices_and_a_range(size_t width)
{
    const size_t count = 8192;
    int32_t *indices = (int32_t *)new_memory(CM_MEMORY_PAGEABLE, count * sizeof *indices);
    for (size_t i = 0; i < count; i++)
        indices[i] = (int32_t)(i == 0 ? 0 : i + width / 4);
    batch made = new_batch(2, 4 * count + width);
    add_copy(&made, cm_indexed(indices, sizeof *indices, count, 4),
             new_words(4 * count, 1, CM_DEVICE), CM_COMBINE_SUM);
    add_copy(&made, cm_range(4, width), new_words(width, 1, CM_DEVICE), CM_COMBINE_SUM);
    return made;
}

SUITE_TEST(a_summed_range_does_not_slow_the_indices_around_it)
{
    batch_in_use = summed_indices_and_a_range;
    assert_cost_grows_at_most(2, running_a_plan, 4, 2 * KIB);
}

/* From one box to the next: in words along a row, and in rows. */
static struct stride {
    size_t x, y;
} stride_in_use;

/* Boxes of 4 words by 4 rows by 2 slices, which lie 32 abreast. */
static batch summed_boxes(size_t count)
{
    const size_t abreast = 32, row = 4 * (abreast * stride_in_use.x + 8),
                 slice = row * (count / abreast * stride_in_use.y + 8);
    batch made = new_batch(count, 2 * slice);
    cm_buffer *source = new_words(16 * 4 * 2, 1, CM_DEVICE);
    for (size_t i = 0; i < count; i++) {
        const size_t number = scattered(i, count), x = number % abreast * stride_in_use.x,
                     y = number / abreast * stride_in_use.y;
        add_copy(&made, cm_box(4 * x + row * y, 16, 4, row, 2, slice), source, CM_COMBINE_SUM);
    }
    return made;
}

SUITE_TEST(a_sum_of_many_overlapping_boxes_costs_n_log_n)
{
    /* They share two faces, four faces, most of their words, and all. */
    const struct stride strides[] = {{3, 4}, {3, 3}, {1, 1}, {0, 0}};
    foreach (stride, strides) {
        stride_in_use = *stride;
        assert_batch_costs_n_log_n(summed_boxes, 1024);
    }
}

/* Ordering these sums would cut each range into as many pieces as there are ranges. */
static cost planning_staggered_sums(size_t count)
{
    batch made = new_batch(count, 8 * count);
    cm_buffer *source = new_words(4 * count, 1, CM_DEVICE);
    for (size_t i = 0; i < count; i++)
        add_copy(&made, cm_range(4 * scattered(i, count), 4 * count), source, CM_COMBINE_SUM);
    const cost start = cost_so_far();
    new_plan(made.copies, made.count);
    return cost_since(start);
}

SUITE_TEST(planning_sums_that_all_cut_each_other_costs_n_log_n)
{
    assert_cost_grows_at_most(26, planning_staggered_sums, 128, 16 * 128);
}

/* Each row of a square meets each column, so there are as many pieces as words. */
static batch summed_rows_and_columns(size_t count)
{
    const size_t edge = count / 2;
    batch made = new_batch(count, 4 * edge * edge);
    cm_buffer *source = new_words(4 * edge, 1, CM_DEVICE);
    for (size_t i = 0; i < edge; i++) {
        add_copy(&made, cm_range(4 * edge * i, 4 * edge), source, CM_COMBINE_SUM);
        add_copy(&made, cm_rect(4 * i, 4, edge, 4 * edge), source, CM_COMBINE_SUM);
    }
    return made;
}

/* These are no boxes of one array. */
static batch summed_with_two_strides(size_t rows)
{
    batch made = new_batch(2, 12 * rows);
    cm_buffer *source = new_words(4 * rows, 1, CM_DEVICE);
    add_copy(&made, cm_rect(0, 4, rows, 8), source, CM_COMBINE_SUM);
    add_copy(&made, cm_rect(0, 4, rows, 12), source, CM_COMBINE_SUM);
    return made;
}

SUITE_TEST(planning_sums_does_not_grow_with_the_rows_of_their_boxes)
{
    batch_in_use = summed_rows_and_columns;
    assert_cost_grows_at_most(16, making_a_plan, 128, 16 * 128);
    running_a_plan(16 * 128);
    release_owned();
    batch_in_use = summed_with_two_strides;
    assert_cost_grows_at_most(1, making_a_plan, 1024, MIB);
    running_a_plan(MIB);
}

static bool list_is_a_buffer;

/* The list names records of the whole column, so that some lie past the new end. */
static cost removing(size_t count, size_t records)
{
    const cm_column columns[] = {{new_words(4 * records, 1, CM_DEVICE), 4},
                                 {new_words(12 * records, 2, CM_DEVICE), 12}};
    int32_t *indices = (int32_t *)new_memory(CM_MEMORY_PAGEABLE, 4 * count);
    for (size_t i = 0; i < count; i++)
        indices[i] = (int32_t)(scattered(i, count) * (records / count));
    const cm_region list =
        list_is_a_buffer
            ? cm_indexed_by(new_placed((uint8_t *)indices, 4 * count, ON_DEVICE), 4, count, 1)
            : cm_indexed(indices, 4, count, 1);
    const cost start = cost_so_far();
    assert_ok(cm_columns_remove(columns, COUNT_OF(columns), list, NULL));
    const cost spent = cost_since(start);
    foreach (column, columns)
        assert_int_equal(cm_buffer_size(column->buffer), (records - count) * column->record_size);
    return spent;
}

static cost removing_a_quarter(size_t count)
{
    return removing(count, 4 * count);
}

static cost removing_a_thousand(size_t records)
{
    return removing(1000, records);
}

SUITE_TEST(removing_records_costs_by_the_list_and_not_by_the_columns)
{
    for (int in_buffer = 0; in_buffer < 2; in_buffer++) {
        list_is_a_buffer = in_buffer;
        assert_cost_grows_at_most(26, removing_a_quarter, 8192, 16 * 8192);
        assert_cost_grows_at_most(2, removing_a_thousand, 10000, 2000000);
    }
}

typedef struct long_body {
    cm_buffer *sums;
    size_t count;
} long_body;

/* No two touch the same bytes, which leaves a concurrent list the most to remember. */
static cm_status many_kernels(const void *arguments, cm_stream stream)
{
    const long_body *body = arguments;
    cm_status status = CM_OK;
    for (size_t i = 0; i < body->count && status == CM_OK; i++)
        status = launch_add(body->sums, cm_range(4 * scattered(i, body->count), 4), 1, stream);
    return status;
}

static cm_status many_temporaries(const void *arguments, cm_stream stream)
{
    const long_body *body = arguments;
    cm_status status = CM_OK;
    for (size_t i = 0; i < body->count && status == CM_OK; i++) {
        cm_buffer *temporary = NULL;
        status = cm_buffer_create(4, NULL, &temporary);
        if (status == CM_OK)
            status = cm_buffer_fill(temporary, cm_all(), &(uint32_t){1}, 4, stream);
        if (status == CM_OK)
            status = launch_blend(body->sums, temporary, 1, stream);
        cm_buffer_decref(temporary);
    }
    return status;
}

static cm_step_fn *body_in_use;
static uint64_t flags_in_use;

/* The first run sends plain launches, the second builds graphs, and the third finds them. */
static cost three_runs(size_t count)
{
    const long_body body = {new_words(4 * count, 0, CM_DEVICE), count};
    cm_step *step = new_step(body_in_use, NULL, flags_in_use);
    const cost start = cost_so_far();
    for (int run = 0; run < 3; run++)
        assert_ok(cm_step_run(step, &body, sizeof body, NULL));
    const cost spent = cost_since(start);
    assert_words(body.sums, cm_range(0, 4), body_in_use == many_kernels ? 3 : 3 * count);
    return spent;
}

SUITE_TEST(a_step_costs_in_step_with_its_kernels_and_temporaries)
{
    foreach (flags, step_flags) {
        flags_in_use = *flags;
        body_in_use = many_kernels;
        assert_cost_grows_at_most(14, three_runs, 2000, 20000);
        body_in_use = many_temporaries;
        assert_cost_grows_at_most(14, three_runs, 800, 8000);
    }
}
