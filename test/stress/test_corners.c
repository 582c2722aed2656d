/* Sequences that the model needs thousands of seeds to reach. */
#include <suite.h>

SUITE_TEST(a_sparse_transfer_into_unwritten_bytes_survives_exposing_the_other_side)
{
    cm_buffer *target = new_buffer(64);
    cm_buffer *source = new_buffer(2);
    assert_ok(cm_buffer_write(source, cm_all(), "ok", NULL));
    pointer_of(target, CM_DEVICE);
    assert_ok(cm_buffer_transfer(target, CM_DEVICE, cm_rect(0, 1, 2, 32), source, CM_DEVICE,
                                 cm_all(), NULL));
    pointer_of(target, CM_HOST);

    const char *found = open_host(target, cm_all(), CM_READ)->data;
    assert_int_equal(found[0], 'o');
    assert_int_equal(found[32], 'k');
}

SUITE_TEST(polling_ends_after_a_release_during_a_capture)
{
    needs_sim();
    cm_buffer *buffer = new_buffer(64);
    cm_stream stream = new_stream();
    cm_access *access = open_device(buffer, cm_all(), CM_OVERWRITE, stream);
    begin_capture(stream);
    assert_status(CM_ERROR_CAPTURE, cm_release(access));
    end_capture();
    for (int polls = 1; !is_done(buffer, cm_all()); polls++)
        assert_true(polls < 1000);
}
