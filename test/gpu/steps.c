/* Steps whose bodies, or callers, use CUDA itself. */
#include "../api/steps_twins.h"

#include <cuda_checks.h>

static cm_status status_of(cudaError_t error)
{
    return error == cudaSuccess ? CM_OK : CM_ERROR_DEVICE;
}

static cm_status runtime_calls(const world *w, cm_stream stream)
{
    const cm_request requests[] = {{w->a, CM_READ_WRITE, cm_all()}, {w->b, CM_OVERWRITE, cm_all()}};
    cm_access open[2];
    TRY(cm_acquire_all(requests, 2, stream, open));
    mix_open(&open[0], w->term, stream);
    cudaError_t error =
        cudaMemcpyAsync(open[1].data, open[0].data, SIZE, cudaMemcpyDefault, stream);
    if (error == cudaSuccess)
        error = cudaMemsetAsync(open[1].data, w->hidden, 100, stream);
    TRY(cm_release_all(open, 2));
    TRY(status_of(error));
    return pass(w->c, w->b, stream);
}

SUITE_TEST(cudas_own_copies_and_fills_are_recorded)
{
    for (uint64_t flags = 0; flags <= CM_STEP_CONCURRENT; flags++) {
        twins *pair = new_twins_with(runtime_calls, NULL, flags);
        assert_int_equal(run_both(pair, 6), 2);
        assert_alike(pair);
    }
}

BARE_TEST(checking_mode_compares_cudas_own_copies_and_fills)
{
    restart_with("check", "1");
    twins *pair = new_twins(runtime_calls);
    run_both(pair, 4);
    assert_alike(pair);
    pair->worlds->hidden = 1;
    assert_status(CM_ERROR_CHECK, run_step(pair));
}

static cudaEvent_t baton;

static cm_status hand_over(cm_stream from, cm_stream to)
{
    TRY(status_of(cudaEventRecord(baton, from)));
    return status_of(cudaStreamWaitEvent(to, baton, 0));
}

/* As a library with streams of its own does. */
static cm_status fork_and_join(const world *w, cm_stream stream)
{
    cm_access open;
    TRY(mix(w->a, cm_all(), 2, stream));
    TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ_WRITE, stream, &open));
    cm_status status = hand_over(stream, w->other);
    mix_open(&open, 3, busy(w->other));
    status = status == CM_OK ? hand_over(w->other, stream) : status;
    TRY(cm_release(&open));
    return status == CM_OK ? plain_work(w, stream) : status;
}

static void destroy_event(void *event)
{
    assert_cuda(cudaEventDestroy(event));
}

SUITE_TEST(work_that_forks_and_joins_within_an_access_is_recorded)
{
    assert_cuda(cudaEventCreateWithFlags(&baton, cudaEventDisableTiming));
    own(OWNED_MEMORY, baton, destroy_event);
    for (uint64_t flags = 0; flags <= CM_STEP_CONCURRENT; flags++) {
        twins *pair = new_twins_with(fork_and_join, NULL, flags);
        assert_int_equal(run_both(pair, 6), 2);
        assert_alike(pair);
    }
}

static cm_status synchronize(const world *w, cm_stream stream)
{
    TRY(swapping_work(w, stream));
    TRY(temporary_work(w, stream));
    const cudaError_t error = cudaStreamSynchronize(stream);
    cudaGetLastError();
    return status_of(error);
}

/* Bare, since the sanitizer reports the call that CUDA refuses. */
BARE_TEST(a_body_that_breaks_the_capture_is_called_instead)
{
    twins *pair = new_twins(synchronize);
    const uint64_t before = recordings();
    for (int run = 0; run < 8; run++) {
        run_both(pair, 1);
        assert_alike(pair);
    }
    assert_int_equal(recordings(), before);
}

SUITE_TEST(the_caller_may_be_on_a_blocking_stream)
{
    twins *pair = new_twins(swapping_work);
    pair->stream = new_blocking_stream();
    settle(pair);
    assert_alike(pair);
    assert_cuda(cudaGetLastError());
}

SUITE_TEST(a_callers_graph_holds_the_work_of_a_step)
{
    twins *pair = new_twins(plain_work);
    const world *w = pair->worlds;
    const cm_request requests[] = {
        {w->a, CM_READ, cm_all()}, {w->b, CM_OVERWRITE, cm_all()}, {w->c, CM_READ_WRITE, cm_all()}};
    settle(pair);
    begin_capture(pair->stream);
    assert_ok(run_step(pair));
    end_capture();
    for (int run = 0; run < 3; run++) {
        cm_access *open = new_accesses(3);
        assert_ok(cm_acquire_all(requests, 3, pair->stream, open));
        launch_graph(pair->stream);
        assert_ok(cm_release_all(open, 3));
        assert_ok(call_twin(pair));
    }
    assert_alike(pair);
}

SUITE_TEST(recording_and_replaying_do_not_harm_another_streams_capture)
{
    twins *pair = new_twins(temporary_work);
    run_both(pair, 1);
    begin_capture(new_stream());
    assert_int_equal(run_both(pair, 3), 1);
    end_capture();
    assert_alike(pair);
}
