#include "shapes.h"

#include <suite.h>

static const uint32_t buffer_kinds[] = {0, CM_BUFFER_LAZY_DEVICE, CM_BUFFER_PAGEABLE,
                                        CM_BUFFER_SINGLE_COPY};

static cm_buffer *new_array(const uint8_t *bytes, uint32_t flags, placement where)
{
    cm_buffer *buffer = new_buffer_with(ARRAY_BYTES, flags);
    place(buffer, bytes, where);
    return buffer;
}

/* Runs `check` on each kind of buffer, in each state, for each shape. */
static void for_each_array(void (*check)(cm_buffer *, uint8_t *bytes, size_t which, cm_stream))
{
    foreach (flags, buffer_kinds) {
        cm_stream stream = new_stream();
        for (placement where = 0; where < PLACEMENTS; where++) {
            for (size_t which = 0; which < SHAPES; which++) {
                note("flags %u, placement %d, shape %zu", *flags, where, which);
                uint8_t *bytes = new_noise(ARRAY_BYTES);
                cm_buffer *buffer = new_array(bytes, *flags, where);
                check(buffer, bytes, which, stream);
                assert_holds(buffer, bytes);
            }
        }
        release_owned();
    }
}

static void fill_both(cm_buffer *buffer, uint8_t *bytes, cm_region region, cm_region model,
                      size_t pattern_size, cm_stream stream)
{
    uint8_t *pattern = new_noise(pattern_size);
    uint8_t *dense = new_noise(bytes_in(model));
    for (size_t i = 0; i < bytes_in(model); i++)
        dense[i] = pattern[i % pattern_size];
    scatter(bytes, model, dense);
    assert_ok(cm_buffer_fill(buffer, region, pattern, pattern_size, stream));
    memset(pattern, 0, pattern_size);
}

static void check_fill(cm_buffer *buffer, uint8_t *bytes, size_t which, cm_stream stream)
{
    size_t width = host_shape(which).width;
    fill_both(buffer, bytes, shape(which), host_shape(which), width % 3 ? width : 3, stream);
}

SUITE_TEST(fill_takes_any_region)
{
    for_each_array(check_fill);
}

SUITE_TEST(fill_takes_every_pattern_size_at_any_alignment)
{
    const size_t offsets[] = {0, 1, 2, 4, 8};
    cm_stream stream = new_stream();
    foreach (offset, offsets) {
        /* Slots that each get one fill, and are compared at once. */
        enum {
            SLOT = 2048,
            SIZE = CM_MAX_PATTERN * SLOT
        };
        note("offset %zu, slots of %d bytes by pattern size", *offset, SLOT);
        uint8_t *bytes = new_noise(SIZE);
        cm_buffer *buffer = new_placed(bytes, SIZE, ON_DEVICE);
        for (size_t size = 1; size <= CM_MAX_PATTERN; size++) {
            cm_region range = cm_range((size - 1) * SLOT + *offset, 2000 / size * size);
            fill_both(buffer, bytes, range, range, size, stream);
        }
        assert_holds(buffer, bytes);
    }
}

static void check_write(cm_buffer *buffer, uint8_t *bytes, size_t which, cm_stream stream)
{
    uint8_t *dense = new_noise(SHAPE_BYTES);
    scatter(bytes, host_shape(which), dense);
    assert_ok(cm_buffer_write(buffer, shape(which), dense, stream));
    memset(dense, 0, SHAPE_BYTES);
}

SUITE_TEST(write_takes_any_region)
{
    for_each_array(check_write);
}

static void check_read(cm_buffer *buffer, uint8_t *bytes, size_t which, cm_stream stream)
{
    uint8_t *dense = new_noise(SHAPE_BYTES);
    cm_state before = state_of(buffer, cm_all());
    assert_ok(cm_buffer_read(buffer, shape(which), dense, stream));
    assert_bytes_at(dense, gather(bytes, host_shape(which)), SHAPE_BYTES);
    if (which < HOST_SHAPES)
        assert_state(buffer, cm_all(), before);
}

SUITE_TEST(read_takes_any_region_and_leaves_the_state)
{
    for_each_array(check_read);
}

SUITE_TEST(pinned_and_device_caller_memory_serve_any_region)
{
    for (cm_memory_kind kind = CM_MEMORY_PINNED; kind <= CM_MEMORY_DEVICE; kind++) {
        cm_stream stream = new_stream();
        uint8_t *memory = new_memory(kind, SHAPE_BYTES + 1) + 1;
        for (size_t round = 0; round < SHAPES * PLACEMENTS; round++) {
            size_t from = round % SHAPES;
            size_t to = (from + 5) % SHAPES;
            note("memory %d, placement %zu, shape %zu to %zu", kind, round / SHAPES, from, to);
            uint8_t *bytes = new_noise(ARRAY_BYTES);
            cm_buffer *buffer = new_array(bytes, CM_BUFFER_LAZY_DEVICE, round / SHAPES);
            assert_ok(cm_buffer_read(buffer, shape(from), memory, stream));
            assert_ok(cm_buffer_write(buffer, shape(to), memory, stream));
            scatter(bytes, host_shape(to), gather(bytes, host_shape(from)));
            assert_holds(buffer, bytes);
        }
    }
}

SUITE_TEST(pinned_caller_memory_is_finished_with_on_return)
{
    const size_t sizes[] = {8, 4000, 3 * MIB};
    foreach (size, sizes) {
        cm_stream stream = new_stream();
        cm_buffer *buffer = new_buffer(*size);
        uint8_t *pinned = new_memory(CM_MEMORY_PINNED, *size);
        set_words(pinned, *size, 1);
        assert_ok(cm_buffer_write(buffer, cm_all(), pinned, busy(stream)));
        set_words(pinned, *size, 2);
        assert_ok(cm_buffer_read(buffer, cm_all(), pinned, busy(stream)));
        assert_words_at(pinned, *size, 1);
    }
}

SUITE_TEST(device_caller_memory_is_used_in_stream_order)
{
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_buffer(400);
    uint8_t *device = new_memory(CM_MEMORY_DEVICE, 400);
    kernel_set(busy(stream), device, 100, 1);
    assert_ok(cm_buffer_write(buffer, cm_all(), device, stream));
    kernel_set(busy(stream), device, 100, 5);
    assert_ok(cm_buffer_read(buffer, cm_all(), device, stream));
    kernel_add(stream, device, 100, 1);
    assert_ok(cm_stream_synchronize(stream));
    assert_words_at(device, 400, 2);
    assert_moved(buffer, 0, 0);
}

static void check_copies(bool within_one_buffer)
{
    for (size_t to = 0; to < SHAPES; to++) {
        cm_stream stream = new_stream();
        for (size_t round = 0; round < SHAPES * PLACEMENTS; round++) {
            size_t from = round % SHAPES;
            placement where = round / SHAPES;
            note("shape %zu, placement %d, to shape %zu", from, where, to);
            uint8_t *source_bytes = new_noise(ARRAY_BYTES);
            uint8_t *target_bytes = source_bytes;
            cm_buffer *source = new_array(source_bytes, buffer_kinds[(from + to) % 4], where);
            cm_buffer *target = source;
            if (!within_one_buffer) {
                target_bytes = new_noise(ARRAY_BYTES);
                target =
                    new_array(target_bytes, buffer_kinds[round % 4], (where + to) % PLACEMENTS);
            }
            assert_ok(cm_buffer_copy(target, shape(to), source, shape(from), stream));
            scatter(target_bytes, host_shape(to), gather(source_bytes, host_shape(from)));
            assert_holds(target, target_bytes);
        }
        release_owned();
    }
}

SUITE_TEST(copy_takes_any_two_shapes)
{
    check_copies(false);
}

SUITE_TEST(copy_within_a_buffer_behaves_as_memmove)
{
    check_copies(true);
}

SUITE_TEST(contents_land_on_the_device_and_make_no_shadow)
{
    uint32_t words[25] = {0};
    cm_buffer *buffer = new_buffer(300);
    assert_ok(cm_buffer_fill(buffer, cm_range(0, 100), words, 4, NULL));
    assert_ok(cm_buffer_write(buffer, cm_range(100, 100), words, NULL));
    assert_ok(
        cm_buffer_copy(buffer, cm_range(200, 100), new_words(100, 1, CM_HOST), cm_all(), NULL));
    assert_ok(cm_buffer_read(buffer, cm_rect(0, 10, 4, 30), words, NULL));
    assert_false(cm_buffer_has_side(buffer, CM_HOST));
    assert_state(buffer, cm_all(), CM_STATE_DEVICE_NEWER);
    assert_moved(buffer, 200, 40);
}

SUITE_TEST(a_sparse_target_makes_its_whole_bounding_range_newer)
{
    cm_buffer *buffer = new_words(1000, 1, CM_HOST);
    assert_ok(cm_buffer_fill(buffer, cm_rect(100, 4, 3, 100), "x", 1, NULL));
    assert_state(buffer, cm_range(0, 100), CM_STATE_HOST_NEWER);
    assert_state(buffer, cm_range(104, 96), CM_STATE_DEVICE_NEWER);
    assert_state(buffer, cm_range(100, 204), CM_STATE_DEVICE_NEWER);
    assert_state(buffer, cm_range(304, 696), CM_STATE_HOST_NEWER);
    assert_words(buffer, cm_range(104, 96), 1);
}

SUITE_TEST(unwritten_source_bytes_are_zeroed_once_and_on_one_side)
{
    const uint32_t expected[250] = {1, 1, [100] = 2, 2};
    uint32_t words[250];
    cm_buffer *source = new_buffer(sizeof words);
    cm_buffer *target = new_buffer(sizeof words);
    host_set(source, cm_range(0, 8), 1);
    device_set(source, cm_range(400, 8), 2, NULL);
    assert_ok(cm_buffer_read(source, cm_all(), words, NULL));
    assert_moved(source, 0, 8);
    assert_memory_equal(words, expected, sizeof words);

    assert_ok(cm_buffer_copy(target, cm_all(), source, cm_all(), NULL));
    assert_moved(target, 992, 0);
    assert_int_equal(cm_count(target, CM_COUNT_DEVICE_COPY_BYTES), 8);
    assert_holds(target, expected);
}
