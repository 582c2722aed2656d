/* Sequences that the model needs thousands of seeds to reach. */
#include "harness.h"
#include "touch.h"

TEST(a_sparse_transfer_into_unwritten_bytes_survives_exposing_the_other_side)
{
    cm_buffer *target = NULL;
    cm_buffer *source = NULL;
    void *pointer = NULL;
    assert_ok(cm_buffer_create(64, NULL, &target));
    assert_ok(cm_buffer_create(2, NULL, &source));
    assert_ok(cm_buffer_write(source, cm_all(), "ok", NULL));
    assert_ok(cm_buffer_pointer(target, CM_DEVICE, &pointer));
    assert_ok(cm_buffer_transfer(target, CM_DEVICE, cm_rect(0, 1, 2, 32), source, CM_DEVICE,
                                 cm_all(), NULL));
    assert_ok(cm_buffer_pointer(target, CM_HOST, &pointer));

    cm_access access = open_access(target, cm_all(), CM_HOST, CM_READ, NULL);
    const char found[] = {((char *)access.data)[0], ((char *)access.data)[32]};
    assert_ok(cm_release(&access));
    cm_buffer_decref(target);
    cm_buffer_decref(source);
    assert_memory_equal(found, "ok", 2);
}

TEST(polling_ends_after_a_release_during_a_capture)
{
    needs_sim();
    cm_buffer *buffer = NULL;
    cm_stream stream = NULL;
    assert_ok(cm_buffer_create(64, NULL, &buffer));
    assert_ok(cm_stream_create(CM_CURRENT_DEVICE, &stream));
    cm_access access = open_access(buffer, cm_all(), CM_DEVICE, CM_OVERWRITE, stream);
    assert_ok(cm_sim_set_capturing(stream, true));
    assert_status(CM_ERROR_CAPTURE, cm_release(&access));
    assert_ok(cm_sim_set_capturing(stream, false));

    bool done = false;
    for (int polls = 0; polls < 1000 && !done; polls++)
        assert_ok(cm_buffer_test(buffer, cm_all(), &done));
    cm_buffer_decref(buffer);
    assert_ok(cm_stream_destroy(stream));
    assert_true(done);
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    const struct CMUnitTest tests[] = {
        CASE(a_sparse_transfer_into_unwritten_bytes_survives_exposing_the_other_side),
        CASE(polling_ends_after_a_release_during_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
