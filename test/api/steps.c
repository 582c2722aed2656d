/* A step's calls, its status and its place among other work. */
#include "steps_twins.h"

#include <errands.h>

#define LEGACY_STREAM ((cm_stream)1)
#define PER_THREAD_STREAM ((cm_stream)2)

static struct {
    const void *arguments;
    cm_stream stream;
    size_t calls;
} seen;

static cm_status look(const void *arguments, cm_stream stream)
{
    seen.arguments = arguments;
    seen.stream = stream;
    seen.calls++;
    return CM_OK;
}

STEP_TEST(each_run_calls_the_body_once_with_the_callers_arguments_and_stream, EVERY_PROMISE)
{
    const cm_stream streams[] = {new_stream(), NULL, LEGACY_STREAM, PER_THREAD_STREAM};
    const uint8_t *arguments = new_noise(MIB);
    cm_step *step = new_step(look, NULL, flags);
    seen.calls = 0;
    for (size_t run = 0; run < 16; run++) {
        assert_ok(cm_step_run(step, arguments, MIB, streams[run / 4]));
        assert_int_equal(seen.calls, run + 1);
        assert_ptr_equal(seen.arguments, arguments);
        assert_ptr_equal(seen.stream, streams[run / 4]);
    }
    assert_ok(cm_step_run(step, NULL, 0, NULL));
    assert_null(seen.arguments);
}

SUITE_TEST(the_report_counts_the_runs_of_each_name)
{
    cm_step *step = new_step(look, "counted step", 0);
    for (int run = 0; run < 137; run++)
        assert_ok(cm_step_run(step, NULL, 0, NULL));
    assert_reported("counted step", " 137 ");
}

SUITE_TEST(bad_input_is_refused_and_the_body_is_not_called)
{
    char *long_name = memset(new_memory(CM_MEMORY_PAGEABLE, CM_MAX_NAME + 2), 'n', CM_MAX_NAME + 1);
    cm_step *step = NULL;
    assert_status(CM_ERROR_INVALID, cm_step_create(NULL, NULL, &step));
    assert_message_has("cm_step_create", "body");
    assert_status(CM_ERROR_INVALID, cm_step_create(look, NULL, NULL));
    assert_message_has("out");
    assert_status(CM_ERROR_INVALID, cm_step_create(look, &(cm_step_options){.flags = 512}, &step));
    assert_message_has("flags");
    assert_status(CM_ERROR_INVALID,
                  cm_step_create(look, &(cm_step_options){.reserved[5] = 1}, &step));
    assert_message_has("reserved");
    assert_status(CM_ERROR_INVALID,
                  cm_step_create(look, &(cm_step_options){.name = long_name}, &step));
    assert_message_has("name");
    assert_null(step);

    step = new_step(look, "100%s picky", 0);
    seen.calls = 0;
    assert_status(CM_ERROR_INVALID, cm_step_run(NULL, NULL, 0, NULL));
    assert_message_has("cm_step_run", "step");
    assert_status(CM_ERROR_INVALID, cm_step_run(step, NULL, 1, NULL));
    assert_message_has("100%s picky", "arguments");
    assert_int_equal(seen.calls, 0);
    cm_step_destroy(NULL);
}

STEP_TEST(a_run_that_fails_has_done_and_says_what_the_body_would, EVERY_PROMISE)
{
    twins *pair = new_twins_with(plain_work, NULL, flags);
    run_both(pair, 4);
    cm_access *open[] = {open_host(pair->worlds[0].c, cm_range(0, 4), CM_READ),
                         open_host(pair->worlds[1].c, cm_range(0, 4), CM_READ)};
    each_world (w, pair)
        host_set(w->a, cm_all(), 3);
    assert_status(CM_ERROR_BUSY, call_twin(pair));
    assert_status(CM_ERROR_BUSY, run_step(pair));
    assert_message_has("cm_buffer_acquire_device");
    drop(open[0]);
    drop(open[1]);
    assert_alike(pair);
    run_both(pair, 2);
    assert_alike(pair);
}

static cm_status slow_work(const world *w, cm_stream stream)
{
    return plain_work(w, busy(stream));
}

STEP_TEST(runs_keep_their_order_among_other_streams_and_the_host, EVERY_PROMISE)
{
    const cm_stream streams[] = {new_stream(), NULL, LEGACY_STREAM, PER_THREAD_STREAM};
    twins *pair = new_twins_with(slow_work, NULL, flags);
    for (uint32_t run = 0; run < 16; run++) {
        pair->stream = streams[run / 4];
        each_world (w, pair)
            assert_ok(mix(w->a, cm_all(), 7, busy(w->other)));
        run_both(pair, 1);
        each_world (w, pair) {
            assert_ok(mix(w->a, cm_all(), 8, w->other));
            assert_ok(cm_buffer_copy(w->c, cm_range(4 * run, 4), w->b, cm_range(0, 4), w->other));
            host_set(w->b, cm_range(HALF, 4), run);
        }
    }
    assert_alike(pair);
}

/* No access orders this work, so only the stream does. */
STEP_TEST(a_run_keeps_its_place_in_the_callers_stream, EVERY_PROMISE)
{
    twins *pair = new_twins_with(slow_work, NULL, flags);
    const world *w = pair->worlds;
    uint8_t *a = pointer_of(w->a, CM_DEVICE), *b = pointer_of(w->b, CM_DEVICE);
    uint8_t *result = new_memory(CM_MEMORY_PINNED, SIZE);
    place(w->a, new_noise(SIZE), ON_DEVICE);
    for (uint32_t run = 0; run < 4; run++) {
        kernel_set(busy(pair->stream), a, SIZE / 4, run * 0x01010101);
        assert_ok(run_step(pair));
        kernel_copy(pair->stream, result, b, SIZE);
        assert_ok(cm_stream_synchronize(pair->stream));
        assert_words_at(result, SIZE, (3 * run + 1) * 0x01010101);
    }
}

BARE_TEST(running_and_destroying_do_not_wait)
{
    twins *pair = new_twins(temporary_work);
    run_both(pair, 1);
    assert_alike(pair);
    pair->stream = new_gated_stream();
    run_both(pair, 3);
    drop(pair->step);
    assert_gate_closed();
    open_gate();
    assert_alike(pair);
}

static cm_status swap_in_world(const void *w, cm_stream stream)
{
    return swapping_work(w, stream);
}

static cm_status run_inner(const world *w, cm_stream stream)
{
    TRY(mix(w->c, cm_all(), 9, stream));
    TRY(w->inner ? cm_step_run(w->inner, w, sizeof *w, stream) : swapping_work(w, stream));
    return mix(w->a, cm_all(), 10, stream);
}

STEP_TEST(a_step_may_run_in_a_step, EVERY_PROMISE)
{
    twins *pair = new_twins_with(run_inner, NULL, flags);
    foreach (inner_flags, step_flags) {
        pair->worlds->inner = new_step(swap_in_world, NULL, *inner_flags);
        run_both(pair, 6);
        assert_alike(pair);
    }
}

static cm_status use_a_temporary(const void *w, cm_stream stream)
{
    return temporary_work(w, stream);
}

typedef struct share {
    cm_step *step;
    world world;
} share;

static cm_status run_four_times(void *argument)
{
    const share *own = argument;
    for (int run = 0; run < 4; run++)
        TRY(cm_step_run(own->step, &own->world, sizeof own->world, own->world.other));
    return CM_OK;
}

/* What four runs of temporary_work() with a term of 1 make of zeros. */
static const uint32_t four_mixes = 40 * 0x01010101;

STEP_TEST(threads_may_share_a_step, EVERY_PROMISE)
{
    cm_step *step = new_step(use_a_temporary, NULL, flags);
    static share shares[3];
    errand *errands[COUNT_OF(shares)];
    foreach (own, shares)
        *own = (share){step, {.a = new_words(SIZE, 0, CM_HOST), .term = 1, .other = new_stream()}};
    foreach (own, shares)
        errands[own - shares] = start_errand(run_four_times, own);
    foreach (own, shares) {
        finish_errand(errands[own - shares]);
        assert_words(own->world.a, cm_all(), four_mixes);
    }
}

STEP_TEST(a_step_keeps_no_buffer_alive_and_outlasts_a_shutdown, EVERY_PROMISE)
{
    share own = {.step = new_step(use_a_temporary, NULL, flags), .world.term = 1};
    for (int life = 0; life < 2; life++) {
        own.world.a = new_words(SIZE, 0, CM_HOST);
        assert_ok(run_four_times(&own));
        assert_words(own.world.a, cm_all(), four_mixes);
        drop(own.world.a);
        assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), 0);
        stop_runtime();
    }
}

static cm_status only_acquire(const world *w, cm_stream stream)
{
    return try_acquire(w->a, CM_DEVICE, cm_all(), CM_READ, stream);
}

STEP_TEST(a_step_may_run_in_a_callers_capture, EVERY_PROMISE)
{
    twins *pair = new_twins_with(only_acquire, NULL, flags);
    run_both(pair, 3);
    host_set(pair->worlds->a, cm_all(), 1);
    begin_capture(pair->stream);
    run_both(pair, 3);
    end_capture();
    assert_state(pair->worlds->a, cm_all(), CM_STATE_HOST_NEWER);
}

STEP_TEST(a_run_does_not_harm_another_streams_capture, EVERY_PROMISE)
{
    twins *pair = new_twins_with(temporary_work, NULL, flags);
    run_both(pair, 1);
    begin_capture(new_stream());
    run_both(pair, 3);
    end_capture();
    assert_alike(pair);
}
