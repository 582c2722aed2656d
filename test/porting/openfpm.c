/* OpenFPM's CudaMemory. */
#include "porting.h"

SUITE_TEST(allocate)
{
    cm_buffer *b = create(100, 0);
    assert_int_equal(cm_buffer_size(b), 100);
    assert_true(cm_buffer_has_side(b, CM_DEVICE));
    assert_false(cm_buffer_has_side(b, CM_HOST));
    cm_buffer_decref(b);
}

SUITE_TEST(destroy)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_resize(m.buffer, 0, NULL));
    assert_ok(cm_buffer_shrink_to_fit(m.buffer, NULL));
    assert_int_equal(cm_buffer_capacity(m.buffer), 0);
    assert_ok(cm_buffer_resize(m.buffer, BYTES, NULL));
    cm_buffer_decref(m.buffer);
    assert_int_equal(cm_count(NULL, CM_COUNT_DEVICE_BYTES), 0);
    assert_int_equal(cm_count(NULL, CM_COUNT_HOST_BYTES), 0);
}

SUITE_TEST(resize)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_resize(m.buffer, 100 * BYTES, NULL));
    uint32_t *device = pointer(m.buffer, CM_DEVICE);
    assert_sequence(device, WORDS, 200);
    assert_sequence(pointer(m.buffer, CM_HOST), WORDS, 100);

    assert_ok(cm_buffer_resize(m.buffer, WORD, NULL));
    assert_int_equal(cm_buffer_size(m.buffer), WORD);
    assert_ptr_equal(pointer(m.buffer, CM_DEVICE), device);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(copy_from_pointer)
{
    mirror m = mirror_of(100, 200);
    uint32_t source[WORDS];
    set_sequence(source, WORDS, 300);
    memcpy(m.host, source, BYTES);
    assert_sequence(m.device, WORDS, 200);
    assert_ok(cm_buffer_host_to_device(m.buffer, cm_all(), NULL));
    assert_sequence(m.device, WORDS, 300);
    cm_buffer_decref(m.buffer);
}

/* Each transfer between two buffers reads the named side as it stands, and writes only its own. */
static void assert_transfer(cm_side to, cm_side from, uint32_t on_host, uint32_t on_device)
{
    mirror target = mirror_of(100, 200), source = mirror_of(300, 400);
    assert_ok(cm_buffer_transfer(target.buffer, to, cm_range(0, BYTES), source.buffer, from,
                                 cm_range(0, BYTES), NULL));
    assert_ok(cm_buffer_wait(target.buffer, cm_all()));
    assert_sequence(target.host, WORDS, on_host);
    assert_sequence(target.device, WORDS, on_device);
    cm_buffer_decref(target.buffer);
    cm_buffer_decref(source.buffer);
}

SUITE_TEST(copy_device_to_device)
{
    assert_transfer(CM_DEVICE, CM_DEVICE, 100, 400);
}

SUITE_TEST(host_to_device_of_another)
{
    assert_transfer(CM_DEVICE, CM_HOST, 100, 300);
}

SUITE_TEST(device_to_host_of_another)
{
    assert_transfer(CM_HOST, CM_DEVICE, 400, 200);
}

SUITE_TEST(another_buffer_is_never_resized)
{
    cm_buffer *small = create(WORD, 0);
    mirror large = mirror_of(100, 200);
    cm_region all_of_large = cm_range(0, BYTES);
    assert_status(CM_ERROR_RANGE, cm_buffer_transfer(small, CM_DEVICE, all_of_large, large.buffer,
                                                     CM_HOST, all_of_large, NULL));
    assert_int_equal(cm_buffer_size(small), WORD);
    cm_buffer_decref(small);
    cm_buffer_decref(large.buffer);
}

SUITE_TEST(device_to_device_from_pointer)
{
    mirror m = mirror_of(100, 200), raw = mirror_of(300, 400);
    size_t start = 4 * WORD, stop = 14 * WORD, offset = 20 * WORD;
    assert_ok(cm_buffer_write(m.buffer, cm_range(offset, stop - start), (char *)raw.device + start,
                              NULL));
    assert_sequence(m.device, 20, 200);
    assert_sequence(m.device + 20, 10, 404);
    assert_sequence(m.device + 30, WORDS - 30, 230);
    cm_buffer_decref(m.buffer);
    cm_buffer_decref(raw.buffer);
}

SUITE_TEST(getters_never_copy)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_DEVICE, NULL));
    assert_sequence(pointer(m.buffer, CM_HOST), WORDS, 100);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_HOST, NULL));
    assert_sequence(pointer(m.buffer, CM_DEVICE), WORDS, 200);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(host_to_device)
{
    mirror m = mirror_of(100, 200);
    for (uint32_t first = 300; first <= 400; first += 100) {
        set_sequence(m.host, WORDS, first);
        assert_ok(cm_buffer_host_to_device(m.buffer, cm_all(), NULL));
        assert_sequence(m.device, WORDS, first);
    }
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(device_to_host)
{
    mirror m = mirror_of(100, 200);
    for (uint32_t added = 1; added <= 2; added++) {
        kernel_add(NULL, m.device, WORDS, 1);
        assert_ok(cm_buffer_device_to_host(m.buffer, cm_all(), NULL));
        assert_int_equal(m.host[WORDS - 1], 200 + WORDS - 1 + added);
    }
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(ranges)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_host_to_device(m.buffer, cm_range(0, 8 * WORD), NULL));
    assert_ok(cm_buffer_device_to_host(m.buffer, cm_range(56 * WORD, 8 * WORD), NULL));
    assert_sequence(m.device, 8, 100);
    assert_sequence(m.device + 8, 56, 208);
    assert_sequence(m.host, 56, 100);
    assert_sequence(m.host + 56, 8, 256);
    assert_status(CM_ERROR_RANGE, cm_buffer_host_to_device(m.buffer, cm_range(WORD, BYTES), NULL));
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(fill)
{
    mirror m = mirror_of(100, 200);
    unsigned char c = 0x5A;
    assert_ok(cm_buffer_fill(m.buffer, cm_all(), &c, 1, NULL));
    assert_int_equal(m.host[WORDS - 1], 0x5A5A5A5A);
    assert_sequence(m.device + WORDS - 1, 1, 0x5A5A5A5A);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(is_not_sync)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_DEVICE, NULL));
    cm_access access;
    assert_ok(cm_buffer_acquire_host(m.buffer, cm_all(), CM_READ, &access));
    assert_sequence(access.data, WORDS, 200);
    assert_ok(cm_release(&access));
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(references)
{
    cm_buffer *b = create(BYTES, 0);
    assert_int_equal(cm_buffer_refcount(b), 1);
    assert_int_equal(cm_buffer_refcount(cm_buffer_incref(b)), 2);
    cm_buffer_decref(b);
    assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), 1);
    cm_buffer_decref(b);
    assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), 0);
}

SUITE_TEST(copy_construction)
{
    mirror m = mirror_of(100, 200);
    cm_buffer *copy = create(BYTES, 0);
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_HOST, NULL));
    assert_ok(cm_buffer_transfer(copy, CM_DEVICE, cm_all(), m.buffer, CM_DEVICE, cm_all(), NULL));
    kernel_add(NULL, m.device, WORDS, 1);
    assert_sequence(pointer(copy, CM_DEVICE), WORDS, 200);
    assert_false(cm_buffer_has_side(copy, CM_HOST));
    cm_buffer_decref(m.buffer);
    cm_buffer_decref(copy);
}

SUITE_TEST(checking_mode_wants_a_mark_before_newer_bytes_are_overwritten)
{
    restart_with("check", "1");
    mirror m = mirror_of(100, 200), other = mirror_of(300, 400);
    assert_ok(
        cm_buffer_transfer(m.buffer, CM_DEVICE, cm_all(), other.buffer, CM_DEVICE, cm_all(), NULL));
    assert_status(CM_ERROR_CHECK, cm_buffer_host_to_device(m.buffer, cm_all(), NULL));
    assert_ok(cm_buffer_mark_modified(m.buffer, cm_all(), CM_HOST, NULL));
    assert_ok(cm_buffer_host_to_device(m.buffer, cm_all(), NULL));
    assert_sequence(m.device, WORDS, 100);
    cm_buffer_decref(m.buffer);
    cm_buffer_decref(other.buffer);
}

SUITE_TEST(move_construction)
{
    mirror m = mirror_of(100, 200);
    cm_buffer *moved = create(0, 0);
    assert_ok(cm_buffer_swap(moved, m.buffer));
    assert_int_equal(cm_buffer_size(m.buffer), 0);
    cm_buffer_decref(m.buffer);
    assert_ptr_equal(pointer(moved, CM_DEVICE), m.device);
    assert_sequence(m.device, WORDS, 200);
    cm_buffer_decref(moved);
}

SUITE_TEST(swap)
{
    mirror a = mirror_of(100, 200), b = mirror_of(300, 400);
    cm_buffer *second_reference = cm_buffer_incref(a.buffer);
    assert_ok(cm_buffer_swap(a.buffer, b.buffer));
    assert_ptr_equal(pointer(a.buffer, CM_HOST), b.host);
    assert_ptr_equal(pointer(b.buffer, CM_DEVICE), a.device);
    assert_int_equal(cm_buffer_refcount(a.buffer), 2);
    assert_int_equal(cm_buffer_refcount(b.buffer), 1);
    cm_buffer_decref(second_reference);
    cm_buffer_decref(a.buffer);
    cm_buffer_decref(b.buffer);
}
