#include "shapes.h"

#include <suite.h>

SUITE_TEST(a_subarray_counts_elements_with_the_fastest_dimension_first)
{
    uint8_t *bytes = new_noise(8 * 5 * 6 * 7);
    cm_buffer *grid = new_placed(bytes, 8 * 5 * 6 * 7, ON_DEVICE);
    uint8_t cells[4][3][2][8];
    cm_region box = cm_subarray(8, (size_t[]){5, 6, 7}, (size_t[]){1, 2, 3}, (size_t[]){2, 3, 4});
    assert_ok(cm_buffer_read(grid, box, cells, NULL));
    for (size_t z = 0; z < 4; z++)
        for (size_t y = 0; y < 3; y++)
            assert_memory_equal(cells[z][y], bytes + 8 * (((z + 3) * 6 + y + 2) * 5 + 1), 16);
}

SUITE_TEST(a_subarray_that_leaves_its_extent_is_refused_even_inside_the_buffer)
{
    const size_t extent[] = {4, 4, 4};
    cm_buffer *grid = new_buffer(4096);
    for (size_t axis = 0; axis < 3; axis++) {
        const size_t starts[] = {3, 5, SIZE_MAX};
        foreach (bad, starts) {
            size_t start[3] = {0};
            start[axis] = *bad;
            cm_region box = cm_subarray(1, extent, start, (size_t[]){2, 2, 2});
            assert_status(CM_ERROR_RANGE, cm_buffer_fill(grid, box, "x", 1, NULL));
        }
    }
}

SUITE_TEST(a_box_without_gaps_is_a_range)
{
    cm_buffer *buffer = new_buffer(1000);
    assert_int_equal(open_host(buffer, cm_rect(10, 20, 5, 20), CM_READ)->size, 100);
    assert_int_equal(open_host(buffer, cm_rect(10, 20, 1, 0), CM_READ)->size, 20);
    assert_int_equal(open_host(buffer, cm_box(0, 10, 4, 10, 3, 40), CM_READ)->size, 120);
}

SUITE_TEST(a_range_must_be_contiguous)
{
    cm_buffer *buffer = new_words(1000, 1, CM_HOST);
    const cm_region sparse[] = {cm_rect(0, 4, 2, 8), cm_indexed((int32_t[]){0}, 4, 1, 4)};
    foreach (region, sparse) {
        cm_buffer *view = NULL;
        cm_state state_out;
        assert_status(CM_ERROR_INVALID, try_acquire(buffer, CM_HOST, *region, CM_READ, NULL));
        assert_status(CM_ERROR_INVALID, cm_buffer_prefetch(buffer, *region, CM_DEVICE, NULL));
        assert_status(CM_ERROR_INVALID, cm_buffer_state(buffer, *region, &state_out));
        assert_status(CM_ERROR_INVALID, cm_buffer_view(buffer, *region, &view));
        assert_status(CM_ERROR_INVALID, cm_buffer_mark_modified(buffer, *region, CM_HOST, NULL));
    }
}

SUITE_TEST(an_empty_region_succeeds_and_does_nothing)
{
    cm_buffer *buffer = new_words(100, 1, CM_HOST);
    const cm_region empty[] = {
        cm_range(0, 0),      cm_range(100, 0),          cm_rect(0, 4, 0, 8),
        cm_rect(0, 0, 4, 8), cm_box(0, 4, 2, 8, 0, 32), cm_indexed(NULL, 4, 0, 4)};
    foreach (region, empty) {
        note("region %td", region - empty);
        char byte = 'x';
        assert_ok(cm_buffer_fill(buffer, *region, &byte, 1, NULL));
        assert_ok(cm_buffer_write(buffer, *region, &byte, NULL));
        assert_ok(cm_buffer_read(buffer, *region, &byte, NULL));
        assert_ok(cm_buffer_copy(buffer, *region, buffer, empty[0], NULL));
        assert_ok(cm_buffer_device_to_host(buffer, *region, NULL));
        assert_ok(cm_buffer_wait(buffer, *region));
        assert_int_equal(open_device(buffer, *region, CM_OVERWRITE, NULL)->size, 0);
        assert_int_equal(byte, 'x');
    }
    assert_state(buffer, cm_all(), CM_STATE_HOST_NEWER);
    assert_moved(buffer, 0, 0);
}

SUITE_TEST(rows_may_overlap_only_when_read)
{
    const cm_region overlapping[] = {cm_rect(0, 8, 6, 4), cm_rect(3, 8, 6, 0),
                                     cm_box(0, 8, 3, 16, 2, 20)};
    uint8_t *bytes = new_noise(100);
    cm_buffer *buffer = new_placed(bytes, 100, ON_DEVICE);
    foreach (region, overlapping) {
        uint8_t dense[48];
        assert_ok(cm_buffer_read(buffer, *region, dense, NULL));
        assert_bytes_at(dense, gather(bytes, *region), sizeof dense);
        assert_status(CM_ERROR_INVALID, cm_buffer_write(buffer, *region, dense, NULL));
        assert_status(CM_ERROR_INVALID, cm_buffer_fill(buffer, *region, dense, 1, NULL));
        assert_status(CM_ERROR_INVALID, cm_buffer_copy(buffer, *region, buffer, *region, NULL));
        assert_status(CM_ERROR_INVALID,
                      try_acquire(buffer, CM_DEVICE, *region, CM_OVERWRITE, NULL));
    }
}

SUITE_TEST(the_last_row_needs_no_padding)
{
    cm_buffer *buffer = new_buffer(2 * 256 + 10);
    assert_ok(cm_buffer_fill(buffer, cm_rect(0, 10, 3, 256), "x", 1, NULL));
    assert_status(CM_ERROR_RANGE, cm_buffer_fill(buffer, cm_rect(1, 10, 3, 256), "x", 1, NULL));
}

SUITE_TEST(a_pitch_is_a_multiple_of_256)
{
    assert_int_equal(cm_pitch(0), 0);
    assert_int_equal(cm_pitch(1), 256);
    assert_int_equal(cm_pitch(256), 256);
    assert_int_equal(cm_pitch(257), 512);
    assert_int_equal(cm_pitch(SIZE_MAX - 254), SIZE_MAX);
}
