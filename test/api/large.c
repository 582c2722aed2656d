/* Sizes that take several turns of the staging ring, several threads, or more than 32 bits. */
#include "shapes.h"

#include <suite.h>

#define LARGE (40 * MIB + 12345)

SUITE_TEST(pageable_memory_goes_up_and_down_in_chunks)
{
    cm_stream stream = new_stream();
    uint8_t *bytes = new_noise(LARGE + 1) + 1;
    uint8_t *back = new_memory(CM_MEMORY_PAGEABLE, LARGE + 3) + 3;
    cm_buffer *buffer = new_buffer(LARGE);
    assert_ok(cm_buffer_write(buffer, cm_all(), bytes, busy(stream)));
    assert_ok(cm_buffer_read(buffer, cm_all(), back, busy(new_stream())));
    assert_bytes_at(back, bytes, LARGE);
    assert_moved(buffer, LARGE, LARGE);
    assert_true(cm_count(NULL, CM_COUNT_STAGING_BYTES) > 0);
}

SUITE_TEST(large_sparse_regions_go_up_and_down)
{
    enum {
        RECORDS = 400000
    };
    int32_t *indices = (int32_t *)new_memory(CM_MEMORY_PAGEABLE, 4 * RECORDS);
    for (size_t i = 0; i < RECORDS; i++)
        indices[i] = (int32_t)(i * 7919 % RECORDS);
    const cm_region regions[] = {
        cm_rect(3, 1001, 30000, 1333), cm_rect(1, 18 * MIB + 1, 2, 20 * MIB),
        cm_box(8, 800, 190, 1024, 150, 256 * KIB), cm_indexed(indices, 4, RECORDS, 100)};
    uint8_t *bytes = new_noise(LARGE);
    uint8_t *dense = new_noise(LARGE);
    uint8_t *back = new_memory(CM_MEMORY_PAGEABLE, LARGE);
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_placed(bytes, LARGE, ON_DEVICE);
    foreach (region, regions) {
        note("region %td", region - regions);
        assert_ok(cm_buffer_write(buffer, *region, dense, stream));
        assert_ok(cm_buffer_read(buffer, *region, back, stream));
        assert_bytes_at(back, dense, bytes_in(*region));
        assert_moved(buffer, bytes_in(*region), bytes_in(*region));
        scatter(bytes, *region, dense);
    }
    assert_holds(buffer, bytes);
}

SUITE_TEST(a_large_mixed_buffer_is_shifted_grown_and_synced)
{
    const uint32_t kinds[] = {0, CM_BUFFER_PAGEABLE};
    foreach (flags, kinds) {
        note("flags %u", *flags);
        cm_stream stream = new_stream();
        uint8_t *bytes = new_noise(LARGE);
        cm_buffer *buffer = new_buffer_with(LARGE, *flags);
        place(buffer, bytes, IN_STRIPES);
        assert_ok(cm_buffer_reserve(buffer, LARGE + 10 * MIB, stream));
        assert_ok(
            cm_buffer_copy(buffer, cm_range(7, 30 * MIB), buffer, cm_range(0, 30 * MIB), stream));
        memmove(bytes + 7, bytes, 30 * MIB);
        assert_holds(buffer, bytes);
        release_owned();
    }
}

SUITE_TEST(a_large_fill_keeps_the_phase_of_an_odd_pattern)
{
    const uint8_t pattern[] = {1, 2, 3, 4, 5, 6, 7};
    const size_t size = LARGE / sizeof pattern * sizeof pattern;
    uint8_t *bytes = new_memory(CM_MEMORY_PAGEABLE, size);
    for (size_t i = 0; i < size; i += sizeof pattern)
        memcpy(bytes + i, pattern, sizeof pattern);
    for (uint32_t flags = 0; flags <= CM_BUFFER_LAZY_DEVICE; flags += CM_BUFFER_LAZY_DEVICE) {
        cm_buffer *buffer = new_buffer_with(size, flags);
        assert_ok(cm_buffer_fill(buffer, cm_all(), pattern, sizeof pattern, NULL));
        assert_bytes_at(open_host(buffer, cm_all(), CM_READ)->data, bytes, size);
    }
}

/* Only a few pages are touched, and no shadow is made. */
BARE_TEST(sizes_past_32_bits_do_not_wrap)
{
#ifdef __SANITIZE_THREAD__
    skip(); /* it would spend minutes on the one thread's gigabytes */
#endif
    const size_t line = 4 * GIB;
    cm_buffer *buffer = new_buffer(5 * GIB);
    uint32_t words[16];
    assert_ok(cm_buffer_fill(buffer, cm_range(0, 64), &(uint32_t){1}, 4, NULL));
    assert_ok(cm_buffer_fill(buffer, cm_range(line - 32, 64), &(uint32_t){2}, 4, NULL));
    assert_ok(cm_buffer_write(buffer, cm_range(line + 8, 8), (uint32_t[]){3, 3}, NULL));
    assert_ok(cm_buffer_fill(buffer, cm_rect(line - 28, 8, 3, 24), &(uint32_t){4}, 4, NULL));

    assert_ok(cm_buffer_read(buffer, cm_range(line - 32, 64), words, NULL));
    assert_bytes_at(words, ((uint32_t[]){2, 4, 4, 2, 2, 2, 2, 4, 4, 2, 3, 3, 2, 4, 4, 2}), 64);
    assert_ok(cm_buffer_read(buffer, cm_rect(8, 4, 2, line), words, NULL));
    assert_bytes_at(words, ((uint32_t[]){1, 3}), 8);
    assert_ok(cm_buffer_read(buffer, cm_indexed((int32_t[]){(1 << 30) + 2}, 4, 1, 4), words, NULL));
    assert_int_equal(words[0], 3);
    assert_ok(cm_buffer_read(buffer, cm_range(0, 64), words, NULL));
    assert_words_at(words, 64, 1);
}
