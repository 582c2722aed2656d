/* Bodies that break their promise, and failures beneath bodies that keep it. */
#include "steps_twins.h"

#include <pthread.h>

static cm_status forget_the_stream(const world *w, cm_stream stream)
{
    cm_access open;
    TRY(swapping_work(w, stream));
    TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ_WRITE, stream, &open));
    mix_open(&open, 5, NULL);
    TRY(cm_release(&open));
    return temporary_work(w, stream);
}

SUITE_TEST(a_launch_that_names_no_stream_runs_once_in_each_run)
{
    for (uint64_t flags = 0; flags <= CM_STEP_CONCURRENT; flags++) {
        twins *pair = new_twins_with(forget_the_stream, "forgetful step", flags);
        const uint64_t before = recordings();
        pair->stream = NULL;
        for (int run = 0; run < 7; run++) {
            note("flags %d, run %d", (int)flags, run);
            each_world (w, pair)
                host_set(w->a, cm_range(40, 40), 8);
            run_both(pair, 1);
            assert_alike(pair);
        }
        assert_int_equal(recordings(), before);
        assert_reported(pair->name, "no work on the step's stream");
    }
}

BARE_TEST(checking_mode_does_not_repeat_a_launch_that_names_no_stream)
{
    restart_with("check", "1");
    twins *pair = new_twins(forget_the_stream);
    pair->stream = NULL;
    for (int run = 0; run < 6; run++) {
        run_both(pair, 1);
        assert_alike(pair);
    }
}

static cm_status only_forget_the_stream(const world *w, cm_stream stream)
{
    cm_access open;
    TRY(plain_work(w, stream));
    TRY(cm_buffer_acquire_device(w->c, cm_all(), CM_READ_WRITE, stream, &open));
    mix_open(&open, 5, NULL);
    return cm_release(&open);
}

SUITE_TEST(a_launch_that_names_no_stream_is_undone_under_a_full_budget)
{
    restart_with("device_budget", "24KiB");
    twins *pair = new_twins_with(only_forget_the_stream, "crowded step", 0);
    pair->stream = NULL;
    run_both(pair, 4);
    assert_alike(pair);
    assert_reported(pair->name, "no work on the step's stream");
}

static cm_status fill_with_hidden(const world *w, cm_stream stream)
{
    return cm_buffer_fill(w->a, cm_all(), &w->hidden, 1, stream);
}

static cm_status copy_from_hidden(const world *w, cm_stream stream)
{
    return cm_buffer_copy(w->a, cm_range(0, 8), w->b, cm_range(w->hidden, 8), stream);
}

static cm_status launch_if_hidden(const world *w, cm_stream stream)
{
    TRY(temporary_work(w, stream));
    return w->hidden ? mix(w->a, cm_all(), 1, stream) : CM_OK;
}

static cm_status copy_a_hidden_buffer(const world *w, cm_stream stream)
{
    return cm_buffer_copy(w->a, cm_all(), w->hidden ? w->b : w->c, cm_all(), stream);
}

static cm_status swap_if_hidden(const world *w, cm_stream stream)
{
    TRY(plain_work(w, stream));
    return w->hidden ? cm_buffer_swap(w->a, w->b) : CM_OK;
}

static cm_status wait_if_hidden(const world *w, cm_stream stream)
{
    TRY(plain_work(w, stream));
    return w->hidden ? cm_stream_synchronize(stream) : CM_OK;
}

BARE_TEST(checking_mode_finds_work_that_changes_behind_a_pointer)
{
    work_fn *const works[] = {plain_work,           swapping_work,    fill_with_hidden,
                              copy_from_hidden,     launch_if_hidden, wait_if_hidden,
                              copy_a_hidden_buffer, swap_if_hidden};
    restart_with("check", "1");
    foreach (work, works) {
        note("body %td", work - works);
        twins *pair = new_twins_with(*work, "checked step", 0);
        run_both(pair, 4);
        each_world (w, pair)
            w->hidden = 1;
        assert_status(CM_ERROR_CHECK, run_step(pair));
        assert_message_has("checked step", "same arguments");
        assert_ok(call_twin(pair));
        assert_alike(pair);
        set_term(pair, 2);
        run_both(pair, 4);
        assert_alike(pair);
    }
    assert_int_equal(replays(), 0);
    assert_reported("checked step", "checking mode");
}

static cm_status run_the_plan(const world *w, cm_stream stream)
{
    return cm_plan_run(w->plan, stream);
}

BARE_TEST(checking_mode_finds_a_plan_that_changes_behind_a_pointer)
{
    restart_with("check", "1");
    twins *pair = new_twins(run_the_plan);
    world *w = pair->worlds;
    const cm_region first = cm_range(0, HALF), second = cm_range(HALF, HALF);
    const cm_copy straight[] = {{w->a, first, w->b, .source_region = first},
                                {w->a, second, w->b, .source_region = second}},
                  crossed[] = {{w->a, first, w->b, .source_region = second},
                               {w->a, second, w->b, .source_region = first}};
    w->plan = new_plan(straight, 2);
    assert_ok(run_step(pair));
    assert_ok(run_step(pair));
    w->plan = new_plan(crossed, 2);
    assert_status(CM_ERROR_CHECK, run_step(pair));
}

static cm_status fill_and_swap(const world *w, cm_stream stream)
{
    TRY(cm_buffer_fill(w->a, cm_range(0, SIZE), "x", 1, stream));
    TRY(mix(w->c, cm_all(), w->hidden, stream));
    return cm_buffer_swap(w->a, w->extra);
}

BARE_TEST(checking_mode_does_not_try_a_body_on_the_buffers_that_its_swap_leaves)
{
    restart_with("check", "1");
    twins *pair = new_twins(fill_and_swap);
    world *w = pair->worlds;
    w->extra = new_buffer(HALF);
    for (int run = 0; run < 4; run++) {
        assert_ok(run_step(pair));
        assert_ok(cm_buffer_swap(w->a, w->extra));
    }
    assert_int_equal(pair->failures, 0);
    w->hidden = 1;
    assert_status(CM_ERROR_CHECK, run_step(pair));
}

static cm_status two_temporaries(const world *w, cm_stream stream)
{
    TRY(temporary_work(w, stream));
    return temporary_work(w, stream);
}

BARE_TEST(checking_mode_does_not_blame_the_body_for_memory_that_has_come_free)
{
    needs_sim();
    restart_with("check", "1", "sim_memory", "1200KiB");
    twins *pair = new_twins_with(two_temporaries, NULL, CM_STEP_CONCURRENT);
    pair->worlds->a = new_words(256 * KIB, 1, CM_DEVICE);
    cm_buffer *hog = new_buffer(512 * KIB);
    assert_ok(run_step(pair));
    drop(hog);
    for (int run = 0; run < 3; run++)
        assert_ok(run_step(pair));
    assert_int_equal(pair->calls, 8);
}

static size_t calls_before_the_failure;

static cm_status work_or_fail(const world *w, cm_stream stream)
{
    return calls_before_the_failure-- == 0 ? CM_ERROR_HOST_MEMORY : plain_work(w, stream);
}

BARE_TEST(checking_mode_goes_on_checking_after_a_rehearsal_has_failed)
{
    restart_with("check", "1");
    twins *pair = new_twins(work_or_fail);
    calls_before_the_failure = 2;
    for (int run = 0; run < 3; run++)
        assert_ok(run_step(pair));
    pair->worlds->hidden = 1;
    assert_status(CM_ERROR_CHECK, run_step(pair));
}

static size_t calls_before_the_move;

static void *move_memory(void *buffer)
{
    return cm_buffer_reserve(buffer, MIB, NULL) == CM_OK ? NULL : buffer;
}

static cm_status work_after_a_move(const world *w, cm_stream stream)
{
    pthread_t thread;
    void *failed = NULL;
    if (calls_before_the_move-- == 0 && (pthread_create(&thread, NULL, move_memory, w->a) != 0 ||
                                         pthread_join(thread, &failed) != 0 || failed))
        return CM_ERROR_INVALID;
    return plain_work(w, stream);
}

BARE_TEST(checking_mode_does_not_blame_the_body_for_memory_that_another_thread_moves)
{
    restart_with("check", "1");
    for (size_t calls = 0; calls < 6; calls++) {
        twins *pair = new_twins(work_after_a_move);
        calls_before_the_move = calls;
        for (int run = 0; run < 4; run++)
            assert_ok(run_step(pair));
        assert_int_equal(cm_buffer_capacity(pair->worlds->a), MIB);
    }
}

static void flip_bytes(void *argument)
{
    uint8_t *bytes = *(uint8_t **)argument;
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (uint8_t)(3 * bytes[i] + 1);
}

/* The suite's own kernels take a failure to launch for a broken test. */
static cm_status flip(cm_buffer *buffer, cm_stream stream)
{
    cm_access open;
    TRY(cm_buffer_acquire_device(buffer, cm_all(), CM_READ_WRITE, stream, &open));
    const cm_status launched = cm_sim_launch_copy(stream, flip_bytes, &open.data, sizeof open.data);
    TRY(cm_release(&open));
    return launched;
}

static cm_status flip_into(cm_buffer *target, cm_buffer *source, cm_stream stream)
{
    cm_buffer *temporary;
    TRY(cm_buffer_create(SIZE, NULL, &temporary));
    cm_status status = cm_buffer_copy(temporary, cm_all(), source, cm_all(), stream);
    status = status == CM_OK ? flip(temporary, stream) : status;
    if (status == CM_OK)
        status = cm_buffer_copy(target, cm_all(), temporary, cm_all(), stream);
    cm_buffer_decref(temporary);
    return status;
}

/* Each run makes `b` anew from `a`, so one that fails can spoil only `c`. */
static cm_status fallible_work(const world *w, cm_stream stream)
{
    const cm_copy reverse[] = {{w->b, cm_range(0, 8), w->b, .source_region = cm_range(8, 8)},
                               {w->b, cm_range(8, 8), w->b, .source_region = cm_range(0, 8)}};
    TRY(flip_into(w->b, w->a, stream));
    TRY(cm_copy_all(reverse, 2, stream));
    TRY(cm_buffer_fill(w->b, cm_rect(20, 3, 4, PITCH), "abc", 3, stream));
    TRY(cm_buffer_prefetch(w->b, cm_range(0, HALF), CM_HOST, stream));
    return flip(w->c, stream);
}

/* Returns whether the run got as far as that failure. */
static bool fail_in_run(size_t run, uint64_t nth, bool persistent, uint64_t flags)
{
    twins *pair = new_twins_with(fallible_work, NULL, flags);
    const uint8_t *noise = new_noise(SIZE);
    pair->stream = flags ? pair->stream : NULL;
    run_both(pair, run);
    each_world (w, pair)
        place(w->a, noise, IN_STRIPES);

    cm_sim_fail(nth, persistent);
    const cm_status status = run_step(pair);
    const bool reached = cm_sim_failed();
    cm_sim_fail(0, false);
    if (status == CM_OK) {
        assert_ok(call_twin(pair));
        assert_alike(pair);
    } else {
        assert_true(reached);
        each_world (w, pair)
            place(w->c, noise, ON_HOST);
    }
    assert_holds(pair->worlds->a, noise);
    run_both(pair, 3);
    assert_int_equal(run_both(pair, 1), 0);
    assert_alike(pair);
    release_owned();
    return reached;
}

static void fail_everywhere(bool persistent)
{
    needs_sim();
    for (uint64_t flags = 0; flags <= CM_STEP_CONCURRENT; flags++)
        for (size_t run = 0; run < 3; run++) {
            uint64_t nth = 0;
            do
                note("flags %d, run %zu, failure %d", (int)flags, run, (int)++nth);
            while (fail_in_run(run, nth, persistent, flags));
            assert_true(nth > 1);
        }
}

SUITE_TEST(one_failure_in_a_watch_a_recording_or_a_replay_loses_nothing)
{
    fail_everywhere(false);
}

SUITE_TEST(lasting_failures_in_a_watch_a_recording_or_a_replay_lose_nothing)
{
    fail_everywhere(true);
}

static cm_status never_called(const void *arguments, cm_stream stream)
{
    (void)arguments, (void)stream;
    return CM_ERROR_INVALID;
}

SUITE_TEST(a_step_that_cannot_be_made_is_a_lack_of_memory)
{
    needs_sim();
    cm_step *step = NULL;
    cm_sim_fail(1, true);
    assert_status(CM_ERROR_HOST_MEMORY, cm_step_create(never_called, NULL, &step));
    assert_null(step);
}
