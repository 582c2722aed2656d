/* A stream that ends before the release of its access. */
#include <suite.h>

#ifdef HAVE_CUDA
#include <cuda_checks.h>
#endif

enum {
    SIZE = 4000,
    MOST_TRIES = 512
};

static void destroy_in_library(cm_stream stream)
{
    assert_ok(cm_stream_destroy(stream));
}

/* CUDA crashes on a handle that it has destroyed, so only one that is in use again is released. */
static void destroy_unseen_and_reuse(cm_stream stream)
{
#ifdef HAVE_CUDA
    if (on_gpu())
        assert_cuda(cudaStreamDestroy(stream));
#endif
    if (!on_gpu())
        destroy_in_library(stream);
    for (int tries = 0; new_stream() != stream; tries++)
        if (tries == MOST_TRIES) { /* The access can never end, so no further test can run. */
            puts("the handle was not reused");
            exit(on_gpu() ? EXIT_SKIPPED : EXIT_FAILURE);
        }
}

static void release_after(void (*end)(cm_stream), cm_status expected)
{
    cm_buffer *buffer = new_named_buffer("orphan", SIZE);
    host_set(buffer, cm_all(), 1);
    cm_stream stream = disown(new_stream());
    cm_access access; /* not the teardown's to release */
    assert_ok(cm_buffer_acquire_device(buffer, cm_all(), CM_READ_WRITE, stream, &access));
    kernel_delay(stream, LONG_MICROSECONDS);
    kernel_add(stream, access.data, SIZE / 4, 4);
    end(stream);
    assert_status(expected, cm_release(&access));
    if (expected != CM_OK)
        assert_message_has("orphan", "the stream was destroyed before the release");
    assert_null(access.data);
    assert_words(buffer, cm_all(), 5);
}

SUITE_TEST(the_work_of_a_stream_whose_handle_was_reused_is_awaited)
{
    release_after(destroy_unseen_and_reuse, CM_OK);
}

SUITE_TEST(the_work_of_a_stream_that_the_library_destroyed_is_awaited)
{
    release_after(destroy_in_library, on_gpu() ? CM_OK : CM_ERROR_INVALID);
}

SUITE_TEST(checking_mode_names_a_stream_whose_handle_was_reused)
{
    restart_with("check", "1");
    release_after(destroy_unseen_and_reuse, CM_ERROR_CHECK);
}

SUITE_TEST(checking_mode_names_a_stream_that_the_library_destroyed)
{
    restart_with("check", "1");
    release_after(destroy_in_library, on_gpu() ? CM_ERROR_CHECK : CM_ERROR_INVALID);
}
