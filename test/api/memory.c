/* Plain memory, with no buffer. */
#include "shapes.h"

#include <suite.h>

enum {
    KINDS = CM_MEMORY_DEVICE + 1
};

/* Pinned memory is mapped, so it passes for the device's too. */
static bool agrees(cm_copy_kind kind, cm_memory_kind from, cm_memory_kind to)
{
    bool from_device = kind == CM_DEVICE_TO_HOST || kind == CM_DEVICE_TO_DEVICE;
    bool to_device = kind == CM_HOST_TO_DEVICE || kind == CM_DEVICE_TO_DEVICE;
    return from != (from_device ? CM_MEMORY_PAGEABLE : CM_MEMORY_DEVICE) &&
           to != (to_device ? CM_MEMORY_PAGEABLE : CM_MEMORY_DEVICE);
}

SUITE_TEST(memcpy_goes_in_every_direction_that_the_pointers_allow)
{
    for (int pair = 0; pair < KINDS * KINDS; pair++) {
        uint8_t *bytes = new_noise(1000);
        uint8_t *source = new_copy(pair / KINDS, bytes, 1000);
        uint8_t *target = new_memory(pair % KINDS, 1000);
        size_t offset = 0;
        for (cm_copy_kind kind = 0; kind <= CM_COPY_DEFAULT; kind++, offset++) {
            note("memory %d to %d as kind %d", pair / KINDS, pair % KINDS, kind);
            bool fits = kind == CM_COPY_DEFAULT || agrees(kind, pair / KINDS, pair % KINDS);
            assert_status(fits ? CM_OK : CM_ERROR_INVALID,
                          cm_memcpy(target, source + offset, 900, kind));
            if (fits)
                assert_bytes_at(target, bytes + offset, 900);
        }
    }
}

SUITE_TEST(memcpy_async_takes_any_two_shapes)
{
    cm_stream stream = new_stream();
    for (int pair = 0; pair < KINDS * KINDS; pair++) {
        uint8_t *source_bytes = new_noise(ARRAY_BYTES);
        uint8_t *target_bytes = new_noise(ARRAY_BYTES);
        uint8_t *source = new_copy(pair / KINDS, source_bytes, ARRAY_BYTES);
        uint8_t *target = new_copy(pair % KINDS, target_bytes, ARRAY_BYTES);
        for (size_t round = 0; round < HOST_SHAPES * HOST_SHAPES; round++) {
            cm_region from = shape(round % HOST_SHAPES);
            cm_region to = shape(round / HOST_SHAPES);
            note("memory %d to %d, shape %zu to %zu", pair / KINDS, pair % KINDS,
                 round % HOST_SHAPES, round / HOST_SHAPES);
            assert_ok(cm_memcpy_async(target, to, source, from, CM_COPY_DEFAULT, stream));
            assert_ok(cm_stream_synchronize(stream));
            scatter(target_bytes, to, gather(source_bytes, from));
            assert_bytes_at(target, target_bytes, ARRAY_BYTES);
        }
    }
}

SUITE_TEST(all_is_dense_memory_as_large_as_the_other_region)
{
    uint8_t *bytes = new_noise(ARRAY_BYTES);
    uint8_t *dense = new_noise(SHAPE_BYTES);
    uint8_t *device = new_memory(CM_MEMORY_DEVICE, ARRAY_BYTES);
    assert_ok(cm_memcpy_async(device, shape(7), bytes, cm_all(), CM_HOST_TO_DEVICE, NULL));
    assert_ok(cm_memcpy_async(dense, cm_all(), device, shape(7), CM_DEVICE_TO_HOST, NULL));
    assert_bytes_at(dense, bytes, SHAPE_BYTES);
    assert_status(CM_ERROR_INVALID,
                  cm_memcpy_async(dense, cm_all(), device, cm_all(), CM_COPY_DEFAULT, NULL));
}

SUITE_TEST(pinned_memory_is_used_in_stream_order_and_pageable_memory_at_once)
{
    cm_stream stream = new_stream();
    cm_region range = cm_range(0, 400);
    uint8_t *first = new_memory(CM_MEMORY_PINNED, 400);
    uint8_t *second = new_memory(CM_MEMORY_PINNED, 400);
    uint8_t *device = new_memory(CM_MEMORY_DEVICE, 400);
    uint8_t *pageable = new_memory(CM_MEMORY_PAGEABLE, 400);
    set_words(pageable, 400, 1);
    assert_ok(cm_memcpy_async(device, range, pageable, range, CM_COPY_DEFAULT, busy(stream)));
    set_words(pageable, 400, 9);
    kernel_add(busy(stream), device, 100, 1);
    assert_ok(cm_memcpy_async(first, range, device, range, CM_COPY_DEFAULT, stream));
    assert_ok(cm_memcpy_async(second, range, first, range, CM_COPY_DEFAULT, stream));
    assert_ok(cm_memcpy_async(pageable, range, second, range, CM_COPY_DEFAULT, stream));
    assert_words_at(pageable, 400, 2);
}

SUITE_TEST(memcpy_follows_the_legacy_stream)
{
    uint32_t words[100];
    uint8_t *device = new_memory(CM_MEMORY_DEVICE, sizeof words);
    kernel_set(busy(NULL), device, 100, 3);
    assert_ok(cm_memcpy(words, device, sizeof words, CM_DEVICE_TO_HOST));
    assert_words_at(words, sizeof words, 3);
}

SUITE_TEST(overlapping_copies_are_refused_but_interleaved_columns_are_not)
{
    uint8_t *bytes = new_noise(1000);
    uint8_t *device = new_copy(CM_MEMORY_DEVICE, bytes, 1000);
    cm_region column = cm_rect(0, 8, 10, 100);
    assert_status(CM_ERROR_INVALID, cm_memcpy(device + 99, device, 100, CM_COPY_DEFAULT));
    assert_status(CM_ERROR_INVALID, cm_memcpy(bytes, bytes + 99, 100, CM_COPY_DEFAULT));
    assert_status(CM_ERROR_INVALID,
                  cm_memcpy_async(device + 7, column, device, column, CM_COPY_DEFAULT, NULL));
    assert_ok(cm_memcpy_async(device + 8, column, device, column, CM_COPY_DEFAULT, NULL));
    assert_ok(cm_stream_synchronize(NULL));
    scatter(bytes + 8, column, gather(bytes, column));
    assert_bytes_at(device, bytes, 1000);
}

SUITE_TEST(memset_sets_the_low_byte_in_any_region)
{
    cm_stream stream = new_stream();
    for (cm_memory_kind kind = CM_MEMORY_PAGEABLE; kind <= CM_MEMORY_DEVICE; kind++) {
        uint8_t *bytes = new_noise(ARRAY_BYTES);
        uint8_t *memory = new_copy(kind, bytes, ARRAY_BYTES);
        for (size_t which = 0; which < HOST_SHAPES; which++) {
            note("memory %d, shape %zu", kind, which);
            assert_ok(cm_memset_async(memory, shape(which), 0x1200 + (int)which, stream));
            assert_ok(cm_stream_synchronize(stream));
            scatter(bytes, shape(which), memset(new_noise(SHAPE_BYTES), (int)which, SHAPE_BYTES));
            assert_bytes_at(memory, bytes, ARRAY_BYTES);
        }
    }
}

SUITE_TEST(plain_memory_takes_no_index_buffer)
{
    uint8_t *memory = new_noise(ARRAY_BYTES);
    cm_region records = shape(HOST_SHAPES);
    assert_status(CM_ERROR_UNSUPPORTED, cm_memset_async(memory, records, 0, NULL));
    assert_status(CM_ERROR_UNSUPPORTED, cm_memcpy_async(new_noise(SHAPE_BYTES), cm_all(), memory,
                                                        records, CM_COPY_DEFAULT, NULL));
}

SUITE_TEST(a_query_classifies_any_byte_of_an_allocation)
{
    for (cm_memory_kind kind = CM_MEMORY_PAGEABLE; kind <= CM_MEMORY_DEVICE; kind++) {
        cm_memory_kind found = CM_MEMORY_MANAGED;
        int device = 99;
        assert_ok(cm_pointer_query(new_memory(kind, 1000) + 999, &found, &device));
        assert_int_equal(found, kind);
        assert_int_equal(device, kind == CM_MEMORY_DEVICE ? 0 : -1);
    }
    assert_int_equal(kind_of(&(int){0}), CM_MEMORY_PAGEABLE);
}
