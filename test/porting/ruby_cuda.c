/* SGC Ruby CUDA's memory calls. */
#include "porting.h"

static void assert_kind(const void *memory, cm_memory_kind expected, int expected_device)
{
    cm_memory_kind kind;
    int device;
    assert_ok(cm_pointer_query(memory, &kind, &device));
    assert_int_equal(kind, expected);
    assert_int_equal(device, expected_device);
}

static cm_buffer *create_on(int device)
{
    cm_buffer *b;
    cm_buffer_options options = {.flags = CM_BUFFER_ON_DEVICE, .device = device};
    assert_ok(cm_buffer_create(BYTES, &options, &b));
    return b;
}

SUITE_TEST(device_memory)
{
    cm_buffer *b = create(BYTES, 0);
    assert_kind(pointer(b, CM_DEVICE), CM_MEMORY_DEVICE, 0);
    assert_false(cm_buffer_has_side(b, CM_HOST));
    cm_buffer_decref(b);
}

/* Host, device, device, host, host. */
static void relay(const cm_copy_kind kinds[4])
{
    mirror a = mirror_of(200, 300), b = mirror_of(400, 500);
    uint32_t first[WORDS], last[WORDS] = {0};
    uint32_t *stops[] = {first, a.device, b.device, b.host, last};
    set_sequence(first, WORDS, 100);
    for (size_t i = 0; i < 4; i++)
        assert_ok(cm_memcpy(stops[i + 1], stops[i], BYTES, kinds[i]));
    assert_sequence(last, WORDS, 100);
    cm_buffer_decref(a.buffer);
    cm_buffer_decref(b.buffer);
}

SUITE_TEST(four_directions)
{
    relay((cm_copy_kind[]){CM_HOST_TO_DEVICE, CM_DEVICE_TO_DEVICE, CM_DEVICE_TO_HOST,
                           CM_HOST_TO_HOST});
}

SUITE_TEST(default_kind)
{
    relay((cm_copy_kind[]){CM_COPY_DEFAULT, CM_COPY_DEFAULT, CM_COPY_DEFAULT, CM_COPY_DEFAULT});
}

/* As in CUDA, `x`, `width` and `pitch` are bytes. */
static cm_region box_at(size_t x, size_t y, size_t z, size_t width, size_t height, size_t depth,
                        size_t pitch, size_t ysize)
{
    return cm_box(x + (y + z * ysize) * pitch, width, height, pitch, depth, ysize * pitch);
}

/* 2 x 2 x 2 words, from (1, 2, 1) of a 4 x 4 x 4 array to (5, 1, 0) of an 8 x 4 x 2 one. */
static void copy_a_box(uint32_t *target, uint32_t *source)
{
    set_sequence(source, WORDS, 100);
    set_sequence(target, WORDS, 500);
    cm_region from = box_at(1 * WORD, 2, 1, 2 * WORD, 2, 2, 4 * WORD, 4);
    cm_region to = box_at(5 * WORD, 1, 0, 2 * WORD, 2, 2, 8 * WORD, 4);
    assert_ok(cm_memcpy_async(target, to, source, from, CM_COPY_DEFAULT, NULL));
    assert_ok(cm_stream_synchronize(NULL));
    for (uint32_t i = 0; i < WORDS; i++) {
        uint32_t x = i % 8 - 5, y = i / 8 % 4 - 1, z = i / 32;
        uint32_t copied = 100 + (x + 1) + 4 * (y + 2) + 16 * (z + 1);
        assert_sequence(target + i, 1, x < 2 && y < 2 ? copied : 500 + i);
    }
}

SUITE_TEST(copy_3d)
{
    mirror m = mirror_of(0, 0);
    uint32_t pageable[WORDS];
    copy_a_box(m.device, pageable);
    copy_a_box(m.host, m.device);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(copy_between_peers)
{
    cm_buffer *far = create_on(another_device()), *near = create_on(0);
    uint32_t *target = pointer(near, CM_DEVICE), *source = pointer(far, CM_DEVICE);
    copy_a_box(target, source);
    assert_ok(cm_memcpy(target, source, BYTES, CM_DEVICE_TO_DEVICE));
    assert_sequence(target, WORDS, 100);
    cm_buffer_decref(far);
    cm_buffer_decref(near);
}

SUITE_TEST(portable_host_memory)
{
    cm_buffer *far = create_on(another_device()), *b = create(BYTES, CM_BUFFER_LAZY_DEVICE);
    uint32_t *host = pointer(b, CM_HOST), *device = pointer(far, CM_DEVICE);
    assert_kind(host, CM_MEMORY_PINNED, -1);
    assert_false(cm_buffer_has_side(b, CM_DEVICE));
    set_sequence(host, WORDS, 100);
    assert_ok(cm_memcpy(device, host, BYTES, CM_HOST_TO_DEVICE));
    assert_sequence(device, WORDS, 100);
    cm_buffer_decref(b);
    cm_buffer_decref(far);
}

SUITE_TEST(mapped_host_memory)
{
    cm_buffer *b = create(BYTES, CM_BUFFER_SINGLE_COPY);
    uint32_t *host = pointer(b, CM_HOST);
    set_sequence(host, WORDS, 100);
    kernel_add(NULL, pointer(b, CM_DEVICE), WORDS, 1000);
    assert_ok(cm_stream_synchronize(NULL));
    assert_sequence(host, WORDS, 1100);
    cm_buffer_decref(b);
}

SUITE_TEST(write_combined_host_memory)
{
    cm_buffer *b = create(BYTES, CM_BUFFER_WRITE_COMBINED);
    uint32_t *host = pointer(b, CM_HOST);
    assert_kind(host, CM_MEMORY_PINNED, -1);
    set_sequence(host, WORDS, 100);
    assert_ok(cm_buffer_host_to_device(b, cm_all(), NULL));
    assert_sequence(pointer(b, CM_DEVICE), WORDS, 100);
    cm_buffer_decref(b);
}

SUITE_TEST(registration)
{
    static _Alignas(4096) char page[4096];
    cm_buffer *b;
    cm_buffer_options options = {.flags = CM_BUFFER_PIN_WRAPPED | CM_BUFFER_LAZY_DEVICE};
    assert_ok(cm_buffer_wrap(CM_HOST, page, sizeof page, NULL, NULL, &options, &b));
    assert_kind(page, CM_MEMORY_PINNED, -1);
    cm_buffer_decref(b);
    assert_kind(page, CM_MEMORY_PAGEABLE, -1);
}

SUITE_TEST(pointer_attributes)
{
    int device = another_device();
    cm_buffer *b = create_on(device);
    assert_kind(pointer(b, CM_DEVICE) + 5, CM_MEMORY_DEVICE, device);
    assert_kind(pointer(b, CM_HOST) + 5, CM_MEMORY_PINNED, -1);
    assert_kind(&device, CM_MEMORY_PAGEABLE, -1);
    cm_buffer_decref(b);
}

SUITE_TEST(errors)
{
    cm_buffer *b = create(BYTES, 0);
    cm_status status = cm_buffer_host_to_device(b, cm_range(1000, 4), NULL);
    assert_string_equal(cm_status_name(status), "CM_ERROR_RANGE");
    assert_ok(cm_buffer_fill(b, cm_all(), "x", 1, NULL));
    assert_message_has("cm_buffer_host_to_device", "ported", "1000");
    assert_int_equal(cm_last_cuda_error(), 0);
    cm_buffer_decref(b);
}
