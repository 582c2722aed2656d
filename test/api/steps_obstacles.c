/* What becomes of a body that does anything that a recording cannot hold. */
#include "steps_twins.h"

#include <pthread.h>

static const uint32_t pattern = 0x04030201;

static cm_status host_access(const world *w, cm_stream stream)
{
    (void)stream;
    cm_access open;
    TRY(cm_buffer_acquire_host(w->c, cm_all(), CM_READ_WRITE, &open));
    ((uint8_t *)open.data)[9] ^= ((uint8_t *)open.data)[10];
    return cm_release(&open);
}

static cm_status resize(const world *w, cm_stream stream)
{
    const size_t size = cm_buffer_size(w->c);
    TRY(cm_buffer_resize(w->c, size + 8, stream));
    return cm_buffer_fill(w->c, cm_range(size, 8), "x", 1, stream);
}

static cm_status write_from_the_host(const world *w, cm_stream stream)
{
    return cm_buffer_write(w->c, cm_range(8, sizeof pattern), &pattern, stream);
}

static cm_status read_to_the_host(const world *w, cm_stream stream)
{
    uint8_t byte;
    TRY(cm_buffer_read(w->c, cm_range(8, 1), &byte, stream));
    return mix(w->c, cm_all(), byte, stream);
}

static cm_status host_list(const world *w, cm_stream stream)
{
    return cm_buffer_fill(w->c, cm_indexed((const int32_t[]){7, 2}, sizeof(int32_t), 2, 8), "x", 1,
                          stream);
}

static cm_status fill_an_exposed_shadow(const world *w, cm_stream stream)
{
    return cm_buffer_fill(w->extra, cm_all(), &pattern, sizeof pattern, stream);
}

static cm_status another_stream(const world *w, cm_stream stream)
{
    (void)stream;
    return mix(w->c, cm_all(), 6, w->other);
}

static cm_status evict(const world *w, cm_stream stream)
{
    return cm_buffer_evict(w->c, CM_HOST, stream);
}

static cm_status wait_for_a_buffer(const world *w, cm_stream stream)
{
    (void)stream;
    return cm_buffer_wait(w->c, cm_all());
}

static cm_status wait_for_the_stream(const world *w, cm_stream stream)
{
    (void)w;
    return cm_stream_synchronize(stream);
}

static cm_status manual_download(const world *w, cm_stream stream)
{
    return cm_buffer_device_to_host(w->c, cm_all(), stream);
}

static cm_status remove_a_record(const world *w, cm_stream stream)
{
    const cm_region first = cm_indexed((const int32_t[]){0}, sizeof(int32_t), 1, 0);
    return cm_columns_remove(&(cm_column){w->c, 8}, 1, first, stream);
}

static cm_status make_a_view(const world *w, cm_stream stream)
{
    cm_buffer *view;
    TRY(cm_buffer_view(w->c, cm_range(8, 80), &view));
    const cm_status status = mix(view, cm_all(), 2, stream);
    cm_buffer_decref(view);
    return status;
}

static cm_status swap_in_a_temporary(const world *w, cm_stream stream)
{
    cm_buffer *next;
    TRY(cm_buffer_create(SIZE, NULL, &next));
    cm_status status = pass(next, w->c, stream);
    status = status == CM_OK ? cm_buffer_swap(next, w->c) : status;
    cm_buffer_decref(next);
    return status;
}

static cm_status make_a_plan(const world *w, cm_stream stream)
{
    cm_plan *plan;
    TRY(cm_plan_create(&(cm_copy){w->c, cm_range(0, 80), w->c, .source_region = cm_range(800, 80)},
                       1, &plan));
    const cm_status status = cm_plan_run(plan, stream);
    cm_plan_destroy(plan);
    return status;
}

static cm_status trim(const world *w, cm_stream stream)
{
    (void)w, (void)stream;
    return cm_trim();
}

static const struct obstacle {
    work_fn *work;
    const char *name, *reason;
} obstacles[] = {
    {host_access, "obstacle a", "host"},
    {resize, "obstacle b", "resiz"},
    {write_from_the_host, "obstacle c", "memory"},
    {read_to_the_host, "obstacle d", "memory"},
    {host_list, "obstacle e", "host memory"},
    {fill_an_exposed_shadow, "obstacle f", "exposed shadow"},
    {another_stream, "obstacle g", "another stream"},
    {evict, "obstacle h", "evict"},
    {wait_for_a_buffer, "obstacle i", "wait"},
    {wait_for_the_stream, "obstacle j", "wait"},
    {manual_download, "obstacle k", "by hand"},
    {remove_a_record, "obstacle l", "resizes columns"},
    {make_a_view, "obstacle m", "view"},
    {swap_in_a_temporary, "obstacle n", "swaps a temporary"},
    {make_a_plan, "obstacle o", "plan"},
    {trim, "obstacle p", "trim"},
};

static work_fn *obstacle_in_force;

static cm_status meet_it(const world *w, cm_stream stream)
{
    TRY(mix(w->c, cm_all(), 1, busy(stream)));
    TRY(obstacle_in_force ? obstacle_in_force(w, stream) : CM_OK);
    return mix(w->c, cm_all(), 2, busy(stream));
}

static cm_status meet_it_in_an_access(const world *w, cm_stream stream)
{
    cm_access open;
    TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ_WRITE, stream, &open));
    mix_open(&open, 3, stream);
    const cm_status status = meet_it(w, stream);
    mix_open(&open, 4, stream);
    TRY(cm_release(&open));
    return status;
}

static cm_status meet_it_with_a_temporary(const world *w, cm_stream stream)
{
    world own = *w;
    TRY(temporary_work(w, stream));
    TRY(cm_buffer_create(SIZE, NULL, &own.a));
    cm_status status = pass(own.a, w->a, stream);
    status = status == CM_OK ? meet_it_in_an_access(&own, stream) : status;
    status = status == CM_OK ? temporary_work(w, stream) : status;
    status = status == CM_OK ? pass(w->b, own.a, stream) : status;
    cm_buffer_decref(own.a);
    return status;
}

static cm_status meet_it_between_swaps(const world *w, cm_stream stream)
{
    TRY(swapping_work(w, stream));
    TRY(meet_it(w, stream));
    return swapping_work(w, stream);
}

static twins *new_hindered_twins(work_fn *work, const char *name, uint64_t flags)
{
    twins *pair = new_twins_with(work, name, flags);
    each_world (w, pair) {
        w->extra = new_words(SIZE, 1, CM_HOST);
        pointer_of(w->extra, CM_HOST);
    }
    return pair;
}

SUITE_TEST(a_body_that_cannot_be_recorded_is_called_and_the_report_says_why)
{
    const uint64_t before = recordings();
    foreach (obstacle, obstacles) {
        note("%s", obstacle->name);
        obstacle_in_force = obstacle->work;
        twins *pair = new_hindered_twins(meet_it, obstacle->name, 0);
        assert_int_equal(run_both(pair, 5), 5);
        assert_alike(pair);
        assert_int_equal(recordings(), before);
        assert_reported(obstacle->name, obstacle->reason);
        release_owned();
    }
}

SUITE_TEST(an_obstacle_that_only_the_recording_meets_loses_nothing)
{
    work_fn *const works[] = {meet_it, meet_it_in_an_access, meet_it_with_a_temporary,
                              meet_it_between_swaps};
    foreach (obstacle, obstacles)
        foreach (work, works)
            for (uint64_t flags = 0; flags <= CM_STEP_CONCURRENT; flags++) {
                note("%s, body %td, flags %d", obstacle->name, work - works, (int)flags);
                twins *pair = new_hindered_twins(*work, NULL, flags);
                pair->stream = flags ? pair->stream : NULL;
                for (int run = 0; run < 4; run++) {
                    obstacle_in_force = run == 1 ? obstacle->work : NULL;
                    assert_in_range(run_both(pair, 1), run < 2, 1);
                }
                assert_alike(pair);
                release_owned();
            }
}

/* What is recorded before an obstacle runs late, but must be refused all the same. */
SUITE_TEST(an_obstacle_within_an_access_lets_no_work_past_the_callers_accesses)
{
    for (int on_a = 0; on_a < 2; on_a++) {
        twins *pair = new_twins(meet_it_in_an_access);
        obstacle_in_force = NULL;
        run_both(pair, 1);
        each_world (w, pair)
            open_host(on_a ? w->a : w->c, cm_all(), CM_READ);
        obstacle_in_force = wait_for_the_stream;
        assert_status(CM_ERROR_BUSY, call_twin(pair));
        assert_status(CM_ERROR_BUSY, run_step(pair));
        assert_alike(pair);
        release_owned();
    }
}

static cm_buffer *kept;

static cm_status keep_a_buffer(const world *w, cm_stream stream)
{
    TRY(cm_buffer_create(SIZE, NULL, &kept));
    TRY(pass(kept, w->a, stream));
    if (!w->hidden)
        cm_buffer_decref(kept);
    return CM_OK;
}

SUITE_TEST(a_buffer_that_the_body_keeps_is_the_callers)
{
    for (int runs = 0; runs < 2; runs++) {
        twins *pair = new_twins_with(keep_a_buffer, "keeping step", 0);
        run_both(pair, runs);
        pair->worlds->hidden = 1;
        for (uint32_t run = 0; run < 3; run++) {
            host_set(pair->worlds->a, cm_all(), run);
            assert_ok(run_step(pair));
            assert_words(own_buffer(kept), cm_all(), run);
        }
        assert_reported(pair->name, "keeps a buffer");
    }
}

static cm_access left_open;

static cm_status leave_an_access_open(const world *w, cm_stream stream)
{
    TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ_WRITE, stream, &left_open));
    mix_open(&left_open, w->term, busy(stream));
    return w->hidden ? CM_OK : cm_release(&left_open);
}

SUITE_TEST(an_access_that_the_body_leaves_open_is_the_callers)
{
    for (int runs = 0; runs < 2; runs++) {
        twins *pair = new_twins_with(leave_an_access_open, "open step", 0);
        run_both(pair, runs);
        pair->worlds->hidden = 1;
        for (int run = 0; run < 3; run++) {
            assert_ok(run_step(pair));
            assert_status(CM_ERROR_BUSY,
                          try_acquire(pair->worlds->a, CM_HOST, cm_all(), CM_READ, NULL));
            assert_ok(cm_release(&left_open));
            assert_ok(call_twin(pair));
            assert_alike(pair);
        }
        assert_reported(pair->name, "leaves an access open");
    }
}

static cm_status fill_too_much(const world *w, cm_stream stream)
{
    return cm_buffer_fill(w->c, cm_range(1, SIZE), "x", 1, stream);
}

static cm_status acquire_too_much(const world *w, cm_stream stream)
{
    return mix(w->c, cm_range(1, SIZE), 1, stream);
}

static cm_status give_up(const world *w, cm_stream stream)
{
    (void)w, (void)stream;
    return CM_ERROR_RANGE;
}

SUITE_TEST(a_body_that_fails_has_done_what_came_before_just_once)
{
    work_fn *const works[] = {meet_it, meet_it_with_a_temporary, meet_it_between_swaps};
    work_fn *const failures[] = {fill_too_much, acquire_too_much, give_up};
    foreach (work, works)
        foreach (failure, failures)
            for (size_t runs = 0; runs < 2; runs++) {
                note("body %td, failure %td, %zu runs", work - works, failure - failures, runs);
                twins *pair = new_twins(*work);
                obstacle_in_force = NULL;
                run_both(pair, runs);
                obstacle_in_force = *failure;
                for (int run = 0; run < 3; run++) {
                    assert_status(CM_ERROR_RANGE, run_step(pair));
                    if (*failure != give_up)
                        assert_message_has("cm_buffer_", "4096");
                    assert_status(CM_ERROR_RANGE, call_twin(pair));
                    assert_alike(pair);
                }
                obstacle_in_force = NULL;
                run_both(pair, 4);
                assert_alike(pair);
                release_owned();
            }
}

/* A checkpoint of `a`, which the body reads, and work on buffers of its own. */
static cm_status checkpoint(const world *w)
{
    cm_access open;
    TRY(cm_buffer_acquire_host(w->a, cm_all(), CM_SNAPSHOT, &open));
    const cm_status status = cm_buffer_write(w->extra, cm_all(), open.data, w->other);
    TRY(cm_release(&open));
    TRY(status);
    TRY(temporary_work(&(world){.a = w->extra, .term = 5}, NULL));
    TRY(cm_buffer_wait(w->extra, cm_all()));
    return cm_trim();
}

static void *checkpoint_on_a_thread(void *w)
{
    return checkpoint(w) == CM_OK ? NULL : w;
}

static cm_status work_around_a_checkpoint(const world *w, cm_stream stream)
{
    pthread_t thread;
    void *failed = NULL;
    TRY(plain_work(w, stream));
    if (w->hidden && (pthread_create(&thread, NULL, checkpoint_on_a_thread, (void *)w) != 0 ||
                      pthread_join(thread, &failed) != 0 || failed))
        return CM_ERROR_INVALID;
    return plain_work(w, stream);
}

SUITE_TEST(another_thread_may_use_the_library_during_the_recording)
{
    twins *pair = new_twins(work_around_a_checkpoint);
    const uint8_t *noise = new_noise(SIZE + PLACEMENTS);
    each_world (w, pair) {
        w->extra = new_buffer(SIZE);
        w->hidden = 1;
        place(w->a, noise, ON_DEVICE);
    }
    run_both(pair, 1);
    each_world (w, pair)
        place(w->a, noise + 1, ON_DEVICE);
    assert_int_equal(run_both(pair, 1), 1);
    assert_alike(pair);
    assert_int_equal(run_both(pair, 2), 0);
    assert_alike(pair);
}
