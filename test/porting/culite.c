/* cuLite's memCopy and memSetZero. Its matrices are column-major. */
#include "porting.h"

enum {
    M = 3,
    N = 4,
    LDS = 5,
    LDD = 8
};

static const cm_copy_kind directions[] = {CM_HOST_TO_DEVICE, CM_DEVICE_TO_HOST, CM_DEVICE_TO_DEVICE,
                                          CM_HOST_TO_HOST};

/* Memory for one copy: the source counts from 100, and the target from 500. */
typedef struct operands {
    mirror owners[2];
    uint32_t *source, *target;
} operands;

static operands operands_for(cm_copy_kind kind)
{
    mirror from = mirror_of(100, 100), to = mirror_of(500, 500);
    bool from_host = kind == CM_HOST_TO_DEVICE || kind == CM_HOST_TO_HOST;
    bool to_host = kind == CM_DEVICE_TO_HOST || kind == CM_HOST_TO_HOST;
    return (operands){
        {from, to}, from_host ? from.host : from.device, to_host ? to.host : to.device};
}

static void drop_operands(operands o)
{
    cm_buffer_decref(o.owners[0].buffer);
    cm_buffer_decref(o.owners[1].buffer);
}

static cm_region matrix(size_t m, size_t n, size_t ld)
{
    return cm_rect(0, m * WORD, n, ld * WORD);
}

SUITE_TEST(copy_vectors)
{
    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        operands o = operands_for(directions[i]);
        assert_ok(cm_memcpy(o.target, o.source, 10 * WORD, directions[i]));
        assert_sequence(o.target, 10, 100);
        assert_sequence(o.target + 10, WORDS - 10, 510);
        drop_operands(o);
    }
}

SUITE_TEST(copy_by_kind)
{
    operands o = operands_for(CM_HOST_TO_DEVICE);
    assert_status(CM_ERROR_INVALID, cm_memcpy(o.target, o.source, BYTES, CM_DEVICE_TO_HOST));
    assert_sequence(o.target, WORDS, 500);
    assert_ok(cm_memcpy(o.target, o.source, BYTES, CM_COPY_DEFAULT));
    assert_sequence(o.target, WORDS, 100);
    drop_operands(o);
}

static void copy_matrices_on(cm_stream stream)
{
    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        operands o = operands_for(directions[i]);
        assert_ok(cm_memcpy_async(o.target, matrix(M, N, LDD), o.source, matrix(M, N, LDS),
                                  directions[i], stream));
        assert_ok(cm_stream_synchronize(stream));
        for (uint32_t column = 0; column < N; column++) {
            assert_sequence(o.target + column * LDD, M, 100 + column * LDS);
            assert_sequence(o.target + column * LDD + M, LDD - M, 500 + column * LDD + M);
        }
        drop_operands(o);
    }
}

SUITE_TEST(copy_matrices)
{
    copy_matrices_on(NULL);
}

SUITE_TEST(zero_a_vector)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_memset_async(m.device, cm_range(0, 10 * WORD), 0, NULL));
    assert_ok(cm_stream_synchronize(NULL));
    for (size_t i = 0; i < 10; i++)
        assert_sequence(m.device + i, 1, 0);
    assert_sequence(m.device + 10, WORDS - 10, 210);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(zero_a_matrix)
{
    mirror m = mirror_of(100, 200);
    assert_ok(cm_memset_async(m.device, matrix(M, N, LDD), 0, NULL));
    assert_ok(cm_stream_synchronize(NULL));
    for (uint32_t i = 0; i < WORDS; i++)
        assert_sequence(m.device + i, 1, i % LDD < M && i / LDD < N ? 0 : 200 + i);
    cm_buffer_decref(m.buffer);
}

SUITE_TEST(on_a_stream)
{
    cm_stream stream;
    assert_ok(cm_stream_create_non_blocking(CM_CURRENT_DEVICE, &stream));
    copy_matrices_on(stream);

    mirror m = mirror_of(100, 200);
    kernel_delay(stream, 1000);
    kernel_add(stream, m.device, WORDS, 1000);
    assert_ok(cm_memset_async(m.device, cm_range(0, WORD), 0, stream));
    assert_ok(
        cm_memcpy_async(m.host, cm_all(), m.device, cm_range(0, BYTES), CM_DEVICE_TO_HOST, stream));
    assert_ok(cm_stream_synchronize(stream));
    assert_int_equal(m.host[0], 0);
    assert_sequence(m.host + 1, WORDS - 1, 1201);
    cm_buffer_decref(m.buffer);
    assert_ok(cm_stream_destroy(stream));
}
