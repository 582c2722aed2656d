/* When a step records and replays, and what may happen between its runs. */
#include "steps_twins.h"

#include <errands.h>

#define LEGACY_STREAM ((cm_stream)1)
#define PER_THREAD_STREAM ((cm_stream)2)

enum {
    MOST_RECORDINGS = 16
};

SUITE_TEST(the_second_run_records_and_later_ones_are_one_launch)
{
    twins *pair = new_twins(plain_work);
    const uint64_t recorded = recordings();
    assert_int_equal(run_both(pair, 1), 1);
    assert_int_equal(recordings(), recorded);
    assert_alike(pair);
    assert_int_equal(run_both(pair, 1), 1);
    assert_int_equal(recordings(), recorded + 1);
    assert_alike(pair);

    const uint64_t replayed = replays(), launches = cm_count(NULL, CM_COUNT_LAUNCHES);
    assert_int_equal(run_both(pair, 5), 0);
    assert_int_equal(recordings(), recorded + 1);
    assert_int_equal(replays(), replayed + 5);
    assert_int_equal(cm_count(NULL, CM_COUNT_LAUNCHES), launches + 5);
    assert_alike(pair);
}

SUITE_TEST(the_report_counts_runs_replays_and_recordings)
{
    run_both(new_twins_with(plain_work, "counted step", 0), 7);
    assert_reported("counted step", "  7         6          1  ");
}

SUITE_TEST(each_set_of_arguments_has_its_recording)
{
    twins *pair = new_twins(plain_work);
    for (int round = 0; round < 5; round++)
        for (uint64_t term = 0; term < 8; term++) {
            note("round %d, term %d", round, (int)term);
            set_term(pair, term);
            assert_int_equal(run_both(pair, 1), round < 2);
            assert_alike(pair);
        }
}

static size_t empty_calls;

static cm_status do_nothing(const void *arguments, cm_stream stream)
{
    (void)arguments, (void)stream;
    empty_calls++;
    return CM_OK;
}

SUITE_TEST(every_byte_of_the_arguments_counts_and_their_address_does_not)
{
    cm_step *step = new_step(do_nothing, NULL, 0);
    uint8_t *bytes = new_noise(CM_MAX_STEP_ARGUMENTS);
    empty_calls = 0;
    for (int run = 0; run < 4; run++)
        assert_ok(cm_step_run(step, new_copy(CM_MEMORY_PAGEABLE, bytes, CM_MAX_STEP_ARGUMENTS),
                              CM_MAX_STEP_ARGUMENTS, NULL));
    assert_int_equal(empty_calls, 2);
    assert_ok(cm_step_run(step, bytes, CM_MAX_STEP_ARGUMENTS - 1, NULL));
    bytes[CM_MAX_STEP_ARGUMENTS - 1]++;
    assert_ok(cm_step_run(step, bytes, CM_MAX_STEP_ARGUMENTS, NULL));
    assert_int_equal(empty_calls, 4);
    for (int run = 0; run < 4; run++)
        assert_ok(cm_step_run(step, NULL, 0, NULL));
    assert_int_equal(empty_calls, 6);
}

SUITE_TEST(the_number_of_recordings_is_bounded)
{
    const uint64_t terms = 40;
    twins *pair = new_twins(plain_work);
    for (uint64_t term = 1; term <= terms; term++) {
        set_term(pair, term);
        run_both(pair, 20);
        assert_int_equal(run_both(pair, 1), 0);
    }
    for (uint64_t age = 0; age < terms; age++) {
        note("age %d", (int)age);
        set_term(pair, terms - age);
        assert_int_equal(run_both(pair, 1), age >= MOST_RECORDINGS);
    }
    assert_alike(pair);
}

SUITE_TEST(arguments_that_never_repeat_are_never_recorded)
{
    twins *pair = new_twins(plain_work);
    const uint64_t before = recordings();
    for (uint64_t term = 0; term < 200; term++) {
        set_term(pair, term);
        assert_int_equal(run_both(pair, 1), 1);
    }
    assert_int_equal(recordings(), before);
    assert_alike(pair);
}

SUITE_TEST(it_backs_off_from_arguments_that_soon_change_and_recovers)
{
    twins *pair = new_twins_with(plain_work, "restless step", 0);
    const uint64_t before = recordings();
    for (uint64_t term = 0; term < 200; term++) {
        set_term(pair, term);
        run_both(pair, 3);
    }
    assert_in_range(recordings() - before, 1, 20);
    assert_reported(pair->name, "change too often");
    run_both(pair, 20);
    assert_int_equal(run_both(pair, 5), 0);
    assert_alike(pair);
}

SUITE_TEST(a_swap_gives_a_recording_for_each_parity)
{
    twins *inside = new_twins(swapping_work), *outside = new_twins(plain_work);
    const uint64_t before = recordings();
    for (int run = 0; run < 9; run++) {
        note("run %d", run);
        assert_int_equal(run_both(inside, 1), run < 4);
        assert_alike(inside);
        assert_int_equal(run_both(outside, 1), run < 4);
        each_world (w, outside)
            assert_ok(cm_buffer_swap(w->a, w->b));
        assert_alike(outside);
    }
    assert_int_equal(recordings(), before + 4);
}

static void resize_to(cm_buffer *buffer, size_t size)
{
    const size_t old_size = cm_buffer_size(buffer);
    assert_ok(cm_buffer_resize(buffer, size, NULL));
    if (size > old_size)
        host_set(buffer, cm_range(old_size, size - old_size), 7);
}

static void grow(world *w)
{
    resize_to(w->a, (size_t)5 * SIZE);
    resize_to(w->b, (size_t)5 * SIZE);
}

static void shrink(world *w)
{
    resize_to(w->c, HALF);
}

static void shrink_and_regrow(world *w)
{
    resize_to(w->c, HALF);
    resize_to(w->c, SIZE);
}

static void reserve(world *w)
{
    assert_ok(cm_buffer_reserve(w->b, MIB, w->other));
}

/* The new buffer takes the memory that the recording knows. */
static void evict_device(world *w)
{
    assert_ok(cm_buffer_evict(w->c, CM_DEVICE, w->other));
    assert_ok(cm_buffer_wait(w->c, cm_all()));
    w->extra = new_words(SIZE, 9, CM_DEVICE);
}

static void evict_and_return(world *w)
{
    assert_ok(cm_buffer_evict(w->c, CM_DEVICE, w->other));
    assert_ok(cm_buffer_prefetch(w->c, cm_range(0, HALF), CM_DEVICE, w->other));
}

static void evict_host(world *w)
{
    assert_ok(cm_buffer_evict(w->a, CM_HOST, w->other));
}

static void expose(world *w)
{
    pointer_of(w->b, CM_DEVICE);
    pointer_of(w->c, CM_HOST);
}

static void swap_with_a_stranger(world *w)
{
    w->extra = new_words(SIZE, 9, CM_HOST);
    assert_ok(cm_buffer_swap(w->c, w->extra));
}

static void end_and_replace(world *w)
{
    drop(w->a);
    w->a = new_words(SIZE, 5, CM_HOST);
}

static void write_on_the_host(world *w)
{
    host_set(w->a, cm_range(40, 400), 3);
    host_set(w->b, cm_range(0, 400), 4);
    host_set(w->c, cm_range(HALF, 8), 5);
}

static void trim(world *w)
{
    (void)w;
    assert_ok(cm_trim());
}

SUITE_TEST(buffers_may_change_in_any_way_between_runs)
{
    void (*const changes[])(world *) = {grow,
                                        shrink,
                                        shrink_and_regrow,
                                        reserve,
                                        evict_device,
                                        evict_and_return,
                                        evict_host,
                                        expose,
                                        swap_with_a_stranger,
                                        end_and_replace,
                                        write_on_the_host,
                                        trim};
    work_fn *const works[] = {plain_work, swapping_work, temporary_work};
    const size_t runs_before[] = {1, 2, 5};
    foreach (change, changes)
        foreach (work, works)
            foreach (runs, runs_before) {
                note("change %td, work %td, %zu runs", change - changes, work - works, *runs);
                twins *pair = new_twins(*work);
                run_both(pair, *runs);
                each_world (w, pair)
                    (*change)(w);
                run_both(pair, 1);
                assert_alike(pair);
                settle(pair);
                assert_alike(pair);
                release_owned();
            }
}

/* The arguments stay as they are, as they would if the new buffers got the old ones' addresses. */
SUITE_TEST(a_step_keeps_no_buffer_alive_and_forgets_those_that_end)
{
    twins *pair = new_twins(plain_work);
    const uint64_t buffers = cm_count(NULL, CM_COUNT_LIVE_BUFFERS);
    const uint64_t bytes = cm_count(NULL, CM_COUNT_DEVICE_BYTES);
    for (int round = 0; round < 5; round++) {
        assert_int_equal(run_both(pair, 10), 2);
        assert_alike(pair);
        assert_int_equal(cm_buffer_refcount(pair->worlds->a), 1);
        run_both(pair, 1);
        renew_buffers(pair, 0);
        assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), buffers);
        assert_int_equal(cm_count(NULL, CM_COUNT_DEVICE_BYTES), bytes);
    }
}

/* Each new buffer gets the memory of the one before the last, with the other stream's work on it.
 */
SUITE_TEST(a_new_buffer_that_is_swapped_in_keeps_the_address_that_a_recording_knows)
{
    twins *pair = new_twins(plain_work);
    world *w = pair->worlds;
    w->extra = new_buffer(SIZE);
    for (uint32_t run = 0; run < 12; run++) {
        note("run %u", run);
        host_set(w->a, cm_all(), run * 0x01010101);
        assert_ok(run_step(pair));
        assert_words(w->b, cm_all(), (3 * run + 1) * 0x01010101);
        cm_buffer *output = new_buffer(SIZE);
        assert_ok(cm_buffer_swap(output, w->b));
        assert_ok(pass(w->extra, output, busy(w->other)));
        drop(output);
    }
}

static cm_status run_plan(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_all(), w->term, stream));
    return cm_plan_run(w->plan, stream);
}

SUITE_TEST(a_new_plan_is_not_taken_for_one_that_has_ended)
{
    twins *pair = new_twins(run_plan);
    for (size_t round = 0; round < 5; round++) {
        each_world (w, pair)
            w->plan = new_plan(&(cm_copy){w->b, cm_range(100 * round, 100), w->a,
                                          .source_region = cm_range(8, 100)},
                               1);
        assert_int_equal(run_both(pair, 10), 2);
        each_world (w, pair)
            drop(w->plan);
        assert_int_equal(cm_buffer_refcount(pair->worlds->b), 1);
        assert_alike(pair);
    }
}

SUITE_TEST(a_replay_uploads_just_its_stale_inputs_and_the_host_sees_its_outputs)
{
    twins *pair = new_twins(plain_work);
    const world *w = pair->worlds;
    settle(pair);
    host_set(w->a, cm_all(), 0x01010101);
    host_set(w->b, cm_all(), 0);
    host_set(w->c, cm_range(400, 800), 0x02020202);
    forget_traffic(w->a);
    forget_traffic(w->b);
    forget_traffic(w->c);
    assert_int_equal(run_both(pair, 1), 0);
    assert_moved(w->a, SIZE, 0);
    assert_moved(w->b, 0, 0);
    assert_moved(w->c, 800, 0);
    assert_state(w->a, cm_all(), CM_STATE_SYNCED);
    assert_state(w->b, cm_all(), CM_STATE_DEVICE_NEWER);
    assert_words(w->b, cm_all(), 0x04040404);
    assert_words(w->c, cm_range(400, 800), 0x08080808);

    assert_int_equal(run_both(pair, 1), 0);
    assert_moved(w->a, 0, 0);
    assert_words(w->c, cm_range(400, 800), 0x1a1a1a1a);
}

static cm_status slow_work(const world *w, cm_stream stream)
{
    return plain_work(w, busy(stream));
}

static cm_status copy_onto_itself(const void *arguments, cm_stream stream)
{
    cm_buffer *buffer = *(cm_buffer *const *)arguments;
    return cm_buffer_copy(buffer, cm_all(), buffer, cm_all(), stream);
}

static cm_status swap_halves(const void *arguments, cm_stream stream)
{
    cm_buffer *buffer = *(cm_buffer *const *)arguments;
    const cm_region low = cm_range(0, 200), high = cm_range(200, 200);
    const cm_copy copies[] = {{buffer, low, buffer, high, .combine = CM_COMBINE_REPLACE},
                              {buffer, high, buffer, low, .combine = CM_COMBINE_REPLACE}};
    return cm_copy_all(copies, 2, stream);
}

SUITE_TEST(a_replay_uploads_what_one_call_both_reads_and_overwrites)
{
    cm_step_fn *const bodies[] = {copy_onto_itself, swap_halves};
    foreach (body, bodies) {
        cm_buffer *buffer = new_buffer(400);
        cm_stream stream = new_stream();
        cm_step *step;
        assert_ok(cm_step_create(*body, NULL, &step));
        for (uint32_t run = 1; run <= 4; run++) {
            note("body %td, run %u", body - bodies, run);
            host_set(buffer, cm_all(), run);
            assert_ok(cm_step_run(step, &buffer, sizeof(void *), stream));
            assert_words(buffer, cm_all(), run);
        }
        cm_step_destroy(step);
    }
}

SUITE_TEST(runs_keep_their_order_among_other_streams_and_the_host)
{
    const cm_stream streams[] = {new_stream(), NULL, LEGACY_STREAM, PER_THREAD_STREAM};
    foreach (stream, streams) {
        note("stream %td", stream - streams);
        twins *pair = new_twins(slow_work);
        pair->stream = *stream;
        for (uint32_t run = 0; run < 5; run++) {
            each_world (w, pair)
                assert_ok(mix(w->a, cm_all(), 7, busy(w->other)));
            assert_int_equal(run_both(pair, 1), run < 2);
            each_world (w, pair) {
                assert_ok(mix(w->a, cm_all(), 8, w->other));
                assert_ok(
                    cm_buffer_copy(w->c, cm_range(4 * run, 4), w->b, cm_range(0, 4), w->other));
                host_set(w->b, cm_range(HALF, 4), run);
            }
        }
        assert_alike(pair);
    }
}

SUITE_TEST(one_recording_serves_all_streams)
{
    work_fn *const works[] = {slow_work, temporary_work};
    const cm_stream streams[] = {new_stream(), NULL, PER_THREAD_STREAM, new_stream()};
    foreach (work, works) {
        twins *pair = new_twins(*work);
        for (size_t run = 0; run < 12; run++) {
            pair->stream = streams[run % COUNT_OF(streams)];
            assert_int_equal(run_both(pair, 1), run < 2);
        }
        assert_alike(pair);
    }
}

/* No access orders this work, so only the stream does. */
SUITE_TEST(a_run_keeps_its_place_in_the_callers_stream)
{
    twins *pair = new_twins(slow_work);
    const world *w = pair->worlds;
    uint8_t *a = pointer_of(w->a, CM_DEVICE), *b = pointer_of(w->b, CM_DEVICE);
    uint8_t *seen = new_memory(CM_MEMORY_PINNED, SIZE);
    place(w->a, new_noise(SIZE), ON_DEVICE);
    for (uint32_t run = 0; run < 4; run++) {
        kernel_set(busy(pair->stream), a, SIZE / 4, run * 0x01010101);
        assert_ok(run_step(pair));
        kernel_copy(pair->stream, seen, b, SIZE);
        assert_ok(cm_stream_synchronize(pair->stream));
        assert_words_at(seen, SIZE, (3 * run + 1) * 0x01010101);
    }
    assert_int_equal(pair->calls, 2);
}

static cm_status mix_left_columns(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_rect(0, 8, ROWS, PITCH), w->term, stream));
    return mix(w->a, cm_rect(32, 8, ROWS, PITCH), w->term, stream);
}

BARE_TEST(a_replay_holds_up_only_the_boxes_that_it_touches)
{
    twins *pair = new_twins(mix_left_columns);
    const cm_region between = cm_rect(8, 24, ROWS, PITCH);
    settle(pair);
    assert_alike(pair);
    pair->stream = new_gated_stream();
    assert_int_equal(run_both(pair, 1), 0);
    each_world (w, pair) {
        assert_ok(mix(w->a, between, 5, w->other));
        assert_ok(cm_stream_synchronize(w->other));
    }
    assert_true(is_done(pair->worlds->a, between));
    assert_gate_closed();
    each_world (w, pair)
        assert_ok(mix(w->a, cm_rect(36, 8, ROWS, PITCH), 6, w->other));
    open_gate();
    assert_alike(pair);
}

BARE_TEST(recording_replaying_and_destroying_do_not_wait)
{
    twins *pair = new_twins(temporary_work);
    run_both(pair, 1);
    assert_alike(pair);
    pair->stream = new_gated_stream();
    assert_int_equal(run_both(pair, 3), 1);
    drop(pair->step);
    assert_gate_closed();
    cm_buffer *heir = new_buffer(SIZE);
    device_set(heir, cm_all(), 6, pair->worlds->other);
    open_gate();
    assert_alike(pair);
    assert_words(heir, cm_all(), 6);
}

SUITE_TEST(a_run_that_meets_an_open_access_does_and_says_what_the_body_would)
{
    for (size_t runs = 0; runs < 4; runs++) {
        note("after %zu runs", runs);
        twins *pair = new_twins(plain_work);
        run_both(pair, runs);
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
        settle(pair);
        assert_alike(pair);
    }
}

SUITE_TEST(open_accesses_that_the_body_would_allow_are_allowed)
{
    twins *pair = new_twins(plain_work);
    each_world (w, pair) {
        open_host(w->a, cm_all(), CM_READ);
        open_host(w->c, cm_all(), CM_SNAPSHOT);
    }
    settle(pair);
    assert_alike(pair);

    pair = new_twins(plain_work);
    settle(pair);
    cm_access *open[] = {open_device(pair->worlds[0].c, cm_all(), CM_READ_WRITE, pair->stream),
                         open_device(pair->worlds[1].c, cm_all(), CM_READ_WRITE, pair->stream)};
    run_both(pair, 3);
    drop(open[0]);
    drop(open[1]);
    assert_alike(pair);
}

static cm_status inner_body(const void *arguments, cm_stream stream)
{
    return swapping_work(*(const world *const *)arguments, stream);
}

static cm_status run_inner(const world *w, cm_stream stream)
{
    TRY(mix(w->c, cm_all(), 9, stream));
    return w->inner ? cm_step_run(w->inner, (const void *)&w, sizeof(const world *), stream)
                    : swapping_work(w, stream);
}

SUITE_TEST(a_step_in_a_step_becomes_part_of_its_recording)
{
    twins *pair = new_twins(run_inner);
    pair->worlds->inner = new_step(inner_body, "inner step", 0);
    for (int run = 0; run < 6; run++) {
        assert_ok(run_inner(pair->worlds, pair->stream));
        assert_ok(call_twin(pair));
    }
    const uint64_t before = recordings();
    settle(pair);
    assert_int_equal(recordings(), before + 2);
    assert_alike(pair);
    assert_reported("inner step", "inside another step");
}

static cm_status other_inner_body(const void *arguments, cm_stream stream)
{
    return plain_work(*(const world *const *)arguments, stream);
}

static cm_status only_run_inner(const world *w, cm_stream stream)
{
    return cm_step_run(w->inner, (const void *)&w, sizeof(const world *), stream);
}

SUITE_TEST(a_new_inner_step_is_not_taken_for_one_that_has_ended)
{
    cm_step_fn *const bodies[] = {inner_body, other_inner_body};
    twins *pair = new_twins(only_run_inner);
    foreach (body, bodies) {
        each_world (w, pair)
            w->inner = new_step(*body, NULL, 0);
        settle(pair);
        assert_alike(pair);
        each_world (w, pair)
            drop(w->inner);
    }
}

static cm_status only_acquire(const world *w, cm_stream stream)
{
    return try_acquire(w->a, CM_DEVICE, cm_all(), CM_READ, stream);
}

SUITE_TEST(a_step_in_a_callers_capture_calls_its_body)
{
    twins *pair = new_twins_with(only_acquire, "captured step", 0);
    settle(pair);
    host_set(pair->worlds->a, cm_all(), 1);
    begin_capture(pair->stream);
    assert_int_equal(run_both(pair, 3), 3);
    end_capture();
    assert_state(pair->worlds->a, cm_all(), CM_STATE_HOST_NEWER);
    assert_reported(pair->name, "captures");
    assert_int_equal(run_both(pair, 1), 0);
}

SUITE_TEST(a_setting_turns_recording_off)
{
    restart_with("steps", "off");
    twins *pair = new_twins_with(swapping_work, "idle step", 0);
    assert_int_equal(run_both(pair, 8), 8);
    assert_int_equal(recordings(), 0);
    assert_alike(pair);
    assert_reported(pair->name, "steps=off");
}

static cm_status run_fifty_times(void *pair)
{
    for (int run = 0; run < 50; run++)
        TRY(run_step(pair));
    return CM_OK;
}

SUITE_TEST(threads_take_turns_at_one_step_and_run_others_at_once)
{
    twins *shared = new_twins(swapping_work), *alone = new_twins(temporary_work);
    errand *errands[] = {start_errand(run_fifty_times, shared),
                         start_errand(run_fifty_times, shared),
                         start_errand(run_fifty_times, alone)};
    foreach (task, errands)
        finish_errand(*task);
    for (int run = 0; run < 50; run++) {
        assert_ok(call_twin(shared));
        assert_ok(call_twin(shared));
        assert_ok(call_twin(alone));
    }
    assert_int_equal(shared->calls, 4);
    assert_alike(shared);
    assert_alike(alone);
}

static cm_status work_on(const void *arguments, cm_stream stream)
{
    return temporary_work(arguments, stream);
}

SUITE_TEST(a_step_outlasts_a_shutdown)
{
    cm_step *step = new_step(work_on, NULL, 0);
    for (int life = 0; life < 2; life++) {
        const world w = {.a = new_words(SIZE, 0, CM_HOST), .term = 1};
        const uint64_t before = recordings();
        for (int run = 0; run < 4; run++)
            assert_ok(cm_step_run(step, &w, sizeof w, NULL));
        assert_int_equal(recordings(), before + 1);
        assert_words(w.a, cm_all(), 40 * 0x01010101);
        drop(w.a);
        stop_runtime();
        assert_int_equal(cm_count(NULL, CM_COUNT_DEVICE_BYTES), 0);
    }
}

SUITE_TEST(a_step_runs_on_the_device_of_its_stream)
{
    needs_sim();
    restart_with("sim_devices", "2");
    cm_step *step = new_step(work_on, NULL, 0);
    const world w = {.a = new_buffer_on(1, SIZE), .term = 1};
    const cm_stream streams[] = {new_stream_on(1), new_stream_on(0)};
    host_set(w.a, cm_all(), 0);
    for (int run = 0; run < 5; run++)
        assert_ok(cm_step_run(step, &w, sizeof w, streams[run == 3]));
    assert_words(w.a, cm_all(), 121 * 0x01010101);
}

static void *kernels_temporary;

static cm_status use_a_temporary_beside_a(const void *arguments, cm_stream stream)
{
    const world *w = arguments;
    const cm_buffer_options beside = {NULL, CM_BUFFER_ON_DEVICE, cm_buffer_device(w->a), {0}};
    cm_buffer *temporary;
    cm_access open = {0};
    TRY(cm_buffer_create(SIZE, &beside, &temporary));
    cm_status status = pass(temporary, w->a, stream);
    if (status == CM_OK)
        status = cm_buffer_acquire_device(temporary, cm_all(), CM_READ, stream, &open);
    kernels_temporary = open.data;
    const cm_status released = cm_release_all(&open, 1);
    cm_buffer_decref(temporary);
    return status != CM_OK ? status : released;
}

SUITE_TEST(each_device_has_its_own_temporaries)
{
    needs_sim();
    restart_with("sim_devices", "3");
    cm_step *step = new_step(use_a_temporary_beside_a, NULL, 0);
    for (int device = 0; device < 3; device++) {
        const world w = {.a = new_buffer_on(device, SIZE)};
        cm_stream stream = new_stream_on(device);
        const uint64_t before = recordings();
        host_set(w.a, cm_all(), 0);
        for (int run = 0; run < 4; run++)
            assert_ok(cm_step_run(step, &w, sizeof w, stream));
        assert_int_equal(recordings(), before + 1);

        cm_buffer *wrapped; /* takes the device of its memory, which the recording holds */
        assert_ok(cm_buffer_wrap(CM_DEVICE, kernels_temporary, SIZE, NULL, NULL, NULL, &wrapped));
        const int holder = cm_buffer_device(wrapped);
        cm_buffer_decref(wrapped);
        assert_int_equal(holder, device);
    }
}

SUITE_TEST(bad_input_is_refused_and_the_body_is_not_called)
{
    char *long_name = memset(new_memory(CM_MEMORY_PAGEABLE, CM_MAX_NAME + 2), 'n', CM_MAX_NAME + 1);
    cm_step *step = NULL;
    assert_status(CM_ERROR_INVALID, cm_step_create(NULL, NULL, &step));
    assert_message_has("cm_step_create", "body");
    assert_status(CM_ERROR_INVALID, cm_step_create(do_nothing, NULL, NULL));
    assert_message_has("out");
    assert_status(CM_ERROR_INVALID,
                  cm_step_create(do_nothing, &(cm_step_options){.flags = 6}, &step));
    assert_message_has("flags");
    assert_status(CM_ERROR_INVALID,
                  cm_step_create(do_nothing, &(cm_step_options){.reserved[5] = 1}, &step));
    assert_message_has("reserved");
    assert_status(CM_ERROR_INVALID,
                  cm_step_create(do_nothing, &(cm_step_options){.name = long_name}, &step));
    assert_message_has("name");
    assert_null(step);

    step = new_step(do_nothing, "100%s picky", 0);
    empty_calls = 0;
    assert_status(CM_ERROR_INVALID, cm_step_run(NULL, NULL, 0, NULL));
    assert_message_has("cm_step_run", "step");
    assert_status(CM_ERROR_INVALID, cm_step_run(step, NULL, 1, NULL));
    assert_message_has("100%s picky", "arguments");
    assert_status(CM_ERROR_RANGE, cm_step_run(step, long_name, CM_MAX_STEP_ARGUMENTS + 1, NULL));
    assert_message_has("4097");
    assert_int_equal(empty_calls, 0);
    cm_step_destroy(NULL);
}

static cm_status name_the_legacy_stream(const world *w, cm_stream stream)
{
    return plain_work(w, stream ? stream : (cm_stream)1);
}

SUITE_TEST(both_names_of_the_legacy_stream_are_one_stream)
{
    twins *pair = new_twins(name_the_legacy_stream);
    pair->stream = NULL;
    settle(pair);
    assert_alike(pair);
}
