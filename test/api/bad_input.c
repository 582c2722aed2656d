#include <suite.h>

/* The message starts with the name of the call. */
#define assert_invalid(function, ...)                                                              \
    (assert_status(CM_ERROR_INVALID, function(__VA_ARGS__)), assert_message_has(#function))

SUITE_TEST(a_null_buffer_is_refused)
{
    cm_buffer *good = new_words(8, 1, CM_HOST);
    cm_buffer *out = NULL;
    cm_access *access = new_accesses(1);
    cm_region all = cm_all();
    cm_state found;
    void *pointer = NULL;
    bool done = false;
    assert_invalid(cm_buffer_view, NULL, all, &out);
    assert_invalid(cm_buffer_clone, NULL, NULL, &out);
    assert_invalid(cm_buffer_resize, NULL, 8, NULL);
    assert_invalid(cm_buffer_reserve, NULL, 8, NULL);
    assert_invalid(cm_buffer_shrink_to_fit, NULL, NULL);
    assert_invalid(cm_buffer_evict, NULL, CM_HOST, NULL);
    assert_invalid(cm_buffer_swap, good, NULL);
    assert_invalid(cm_buffer_swap, NULL, good);
    assert_invalid(cm_buffer_acquire_host, NULL, all, CM_READ, access);
    assert_invalid(cm_buffer_acquire_device, NULL, all, CM_READ, NULL, access);
    assert_invalid(cm_acquire_all, &(cm_request){.intent = CM_READ}, 1, NULL, access);
    assert_invalid(cm_buffer_prefetch, NULL, all, CM_HOST, NULL);
    assert_invalid(cm_buffer_wait, NULL, all);
    assert_invalid(cm_buffer_test, NULL, all, &done);
    assert_invalid(cm_buffer_state, NULL, all, &found);
    assert_invalid(cm_buffer_fill, NULL, all, "x", 1, NULL);
    assert_invalid(cm_buffer_write, NULL, all, &pointer, NULL);
    assert_invalid(cm_buffer_read, NULL, all, &pointer, NULL);
    assert_invalid(cm_buffer_copy, NULL, all, good, all, NULL);
    assert_invalid(cm_buffer_copy, good, all, NULL, all, NULL);
    assert_invalid(cm_buffer_pointer, NULL, CM_HOST, &pointer);
    assert_invalid(cm_buffer_mark_modified, NULL, all, CM_HOST, NULL);
    assert_invalid(cm_buffer_host_to_device, NULL, all, NULL);
    assert_invalid(cm_buffer_device_to_host, NULL, all, NULL);
    assert_invalid(cm_buffer_transfer, NULL, CM_HOST, all, good, CM_DEVICE, all, NULL);
    assert_invalid(cm_buffer_transfer, good, CM_HOST, all, NULL, CM_DEVICE, all, NULL);
}

SUITE_TEST(another_null_is_refused)
{
    cm_buffer *good = new_words(8, 1, CM_HOST);
    cm_buffer *out = NULL;
    cm_region all = cm_all();
    uint64_t word = 0;
    assert_invalid(cm_buffer_create, 8, NULL, NULL);
    assert_invalid(cm_buffer_wrap, CM_HOST, NULL, 8, NULL, NULL, NULL, &out);
    assert_invalid(cm_buffer_wrap, CM_HOST, &word, 8, NULL, NULL, NULL, NULL);
    assert_invalid(cm_buffer_view, good, all, NULL);
    assert_invalid(cm_buffer_clone, good, NULL, NULL);
    assert_invalid(cm_buffer_acquire_host, good, all, CM_READ, NULL);
    assert_invalid(cm_buffer_acquire_device, good, all, CM_READ, NULL, NULL);
    assert_invalid(cm_acquire_all, NULL, 1, NULL, new_accesses(1));
    assert_invalid(cm_acquire_all, &(cm_request){good, CM_READ, all}, 1, NULL, NULL);
    assert_invalid(cm_release, NULL);
    assert_invalid(cm_release_all, NULL, 1);
    assert_invalid(cm_buffer_test, good, all, NULL);
    assert_invalid(cm_buffer_state, good, all, NULL);
    assert_invalid(cm_buffer_fill, good, all, NULL, 1, NULL);
    assert_invalid(cm_buffer_write, good, all, NULL, NULL);
    assert_invalid(cm_buffer_read, good, all, NULL, NULL);
    assert_invalid(cm_buffer_pointer, good, CM_HOST, NULL);
    assert_invalid(cm_memcpy, NULL, &word, 8, CM_COPY_DEFAULT);
    assert_invalid(cm_memcpy, &word, NULL, 8, CM_COPY_DEFAULT);
    assert_invalid(cm_memset_async, NULL, cm_range(0, 8), 0, NULL);
    assert_invalid(cm_pointer_query, &word, NULL, NULL);
    assert_invalid(cm_stream_create, 0, NULL);
    assert_ok(cm_memcpy(NULL, NULL, 0, CM_COPY_DEFAULT));
}

SUITE_TEST(unknown_sides_intents_and_kinds_are_refused)
{
    cm_buffer *good = new_words(8, 1, CM_HOST);
    cm_buffer *out = NULL;
    cm_access *access = new_accesses(1);
    cm_region all = cm_all();
    void *pointer = NULL;
    const int unknown[] = {0, 7, -1};
    foreach (value, unknown) {
        assert_invalid(cm_buffer_wrap, *value, &pointer, 8, NULL, NULL, NULL, &out);
        assert_invalid(cm_buffer_evict, good, *value, NULL);
        assert_invalid(cm_buffer_prefetch, good, all, *value, NULL);
        assert_invalid(cm_buffer_pointer, good, *value, &pointer);
        assert_invalid(cm_buffer_mark_modified, good, all, *value, NULL);
        assert_invalid(cm_buffer_transfer, good, *value, all, good, CM_HOST, all, NULL);
        assert_invalid(cm_buffer_transfer, good, CM_HOST, all, good, *value, all, NULL);
        assert_invalid(cm_buffer_acquire_host, good, all, *value, access);
        assert_invalid(cm_buffer_acquire_device, good, all, *value, NULL, access);
        assert_false(cm_buffer_has_side(good, *value));
    }
    assert_invalid(cm_buffer_acquire_device, good, all, CM_SNAPSHOT, NULL, access);
    assert_invalid(cm_memcpy, &pointer, &out, 8, CM_COPY_DEFAULT + 1);
}

SUITE_TEST(bad_options_are_refused_and_the_output_is_left_alone)
{
    char *too_long = memset(new_memory(CM_MEMORY_PAGEABLE, CM_MAX_NAME + 2), 'n', CM_MAX_NAME + 1);
    const cm_buffer_options bad[] = {
        {.flags = 1 << 7}, {.flags = 1U << 31}, {.reserved[5] = 1},
        {.device = 1},     {.name = too_long},
    };
    cm_buffer *before = new_buffer(8);
    foreach (options, bad) {
        cm_buffer *out = before;
        assert_invalid(cm_buffer_create, 8, options, &out);
        assert_ptr_equal(out, before);
    }
}

SUITE_TEST(a_pattern_must_divide_the_width)
{
    cm_buffer *buffer = new_buffer(2 * 257 * 3);
    uint8_t *pattern = new_noise(CM_MAX_PATTERN + 1);
    assert_invalid(cm_buffer_fill, buffer, cm_all(), pattern, 0, NULL);
    assert_invalid(cm_buffer_fill, buffer, cm_all(), pattern, 4, NULL);
    assert_invalid(cm_buffer_fill, buffer, cm_all(), pattern, CM_MAX_PATTERN + 1, NULL);
    assert_invalid(cm_buffer_fill, buffer, cm_rect(0, 6, 2, 8), pattern, 4, NULL);
    assert_state(buffer, cm_all(), CM_STATE_UNWRITTEN);
}

static void assert_region_refused(cm_status status, cm_region region)
{
    uint8_t *bytes = new_noise(1000);
    cm_buffer *buffer = new_placed(bytes, 1000, ON_HOST);
    bool done = false;
    assert_status(status, cm_buffer_fill(buffer, region, "x", 1, NULL));
    assert_status(status, cm_buffer_write(buffer, region, bytes, NULL));
    assert_status(status, cm_buffer_read(buffer, region, bytes, NULL));
    assert_status(status, cm_buffer_copy(buffer, region, buffer, region, NULL));
    assert_status(status, cm_buffer_host_to_device(buffer, region, NULL));
    assert_status(status, cm_buffer_wait(buffer, region));
    assert_status(status, cm_buffer_test(buffer, region, &done));
    assert_status(status, try_acquire(buffer, CM_DEVICE, region, CM_OVERWRITE, NULL));
    assert_moved(buffer, 0, 0);
    assert_holds(buffer, bytes);
}

SUITE_TEST(regions_outside_the_buffer_or_past_64_bits_are_refused)
{
    const size_t half = SIZE_MAX / 2 + 1;
    const size_t ones[] = {1, 1, 1};
    const cm_region outside[] = {
        cm_range(0, 1001),
        cm_range(1000, 1),
        cm_range(SIZE_MAX, 2),
        cm_range(2, SIZE_MAX),
        cm_rect(0, 1, 3, half),
        cm_rect(0, 2, half + 1, 2),
        cm_box(0, 1, 2, 2, 3, half),
        cm_box(0, 1, (size_t)1 << 32, 1, (size_t)1 << 32, (size_t)1 << 32),
        cm_subarray(half, (size_t[]){4, 4, 4}, (size_t[]){2, 0, 0}, ones),
        cm_indexed((int32_t[]){2}, 4, 1, half),
        cm_indexed((int32_t[]){2}, 4, SIZE_MAX, 4),
    };
    foreach (region, outside) {
        note("region %td", region - outside);
        assert_region_refused(CM_ERROR_RANGE, *region);
    }
}

SUITE_TEST(malformed_regions_are_refused)
{
    const int32_t index[4] = {0};
    const cm_region records = cm_indexed(index, 4, 1, 4);
    cm_region malformed[] = {records,
                             records,
                             records,
                             cm_range(0, 4),
                             cm_all(),
                             cm_indexed(NULL, 4, 1, 4),
                             cm_indexed_by(NULL, 4, 1, 4),
                             cm_indexed(index, 2, 1, 4),
                             cm_indexed(index, 65536 + 4, 1, 4),
                             cm_subarray(4, NULL, NULL, NULL)};
    malformed[0].kind = 3;
    malformed[1].index_base = 2;
    malformed[2].index_buffer = new_words(4, 0, CM_HOST);
    malformed[3].reserved = 1;
    malformed[4].width = 4;
    foreach (region, malformed) {
        note("region %td", region - malformed);
        assert_region_refused(CM_ERROR_INVALID, *region);
    }
}

SUITE_TEST(sizes_past_the_limit_are_refused)
{
    const size_t absurd[] = {CM_MAX_SIZE + 1, SIZE_MAX / 2, SIZE_MAX};
    cm_buffer *good = new_words(8, 1, CM_HOST);
    cm_buffer *out = NULL;
    uint8_t *bytes = new_noise(16);
    foreach (size, absurd) {
        assert_status(CM_ERROR_RANGE, cm_buffer_create(*size, NULL, &out));
        assert_status(CM_ERROR_RANGE,
                      cm_buffer_wrap(CM_HOST, bytes, *size, NULL, NULL, NULL, &out));
        assert_status(CM_ERROR_RANGE, cm_buffer_resize(good, *size, NULL));
        assert_status(CM_ERROR_RANGE, cm_buffer_reserve(good, *size, NULL));
        assert_status(CM_ERROR_RANGE, cm_memcpy(bytes, bytes + 8, *size, CM_COPY_DEFAULT));
        assert_status(CM_ERROR_RANGE, cm_memset_async(bytes, cm_range(0, *size), 0, NULL));
    }
    assert_words(good, cm_all(), 1);
}

BARE_TEST(the_largest_size_is_only_too_large_for_the_memory)
{
    cm_buffer *buffer = NULL;
    assert_status(CM_ERROR_DEVICE_MEMORY, cm_buffer_create(CM_MAX_SIZE, NULL, &buffer));
    buffer = new_buffer_with(CM_MAX_SIZE, CM_BUFFER_LAZY_DEVICE);
    assert_status(CM_ERROR_HOST_MEMORY,
                  try_acquire(buffer, CM_HOST, cm_range(0, 8), CM_READ, NULL));
    assert_state(buffer, cm_all(), CM_STATE_UNWRITTEN);
}
