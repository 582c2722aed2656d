/* What joins a step's list, and when the list is sent.
 *
 * A body writes a field, does something else, and then looks at the field's memory with a raw
 * launch, which overtakes whatever is still listed. So what it sees tells whether the write had
 * been sent. Only on the simulated device must a list be held: on a GPU, timing may cut it.
 */
#include "steps_twins.h"

#include <job.h>

#include <stddef.h>

enum {
    RUNS = 5
};

typedef cm_status call_fn(cm_stream stream);

static struct scene {
    cm_buffer *field, *other, *exposed;
    const uint8_t *address; /* Of the field's device side. */
    uint32_t *seen;
    uint8_t *own_memory; /* On the device. */
    cm_stream stream, other_stream;
    uint32_t value;
    call_fn *write, *meanwhile;
    cm_step *inner;
} scene;

static void set_scene_for(cm_buffer *field)
{
    scene = (struct scene){field,
                           new_words(SIZE, 0, CM_DEVICE),
                           new_words(SIZE, 0, CM_DEVICE),
                           address_of(field, CM_DEVICE),
                           (uint32_t *)new_memory(CM_MEMORY_PINNED, sizeof(uint32_t)),
                           new_memory(CM_MEMORY_DEVICE, SIZE),
                           new_stream(),
                           .other_stream = new_stream()};
    pointer_of(scene.exposed, CM_DEVICE);
    assert_ok(cm_device_synchronize(CM_CURRENT_DEVICE));
}

static void set_scene(void)
{
    set_scene_for(new_words(SIZE, 0, CM_DEVICE));
}

static cm_status look(cm_stream stream)
{
    kernel_copy(stream, scene.seen, scene.address, sizeof *scene.seen);
    return CM_OK;
}

static cm_status write_and_look(const void *unused, cm_stream stream)
{
    (void)unused;
    TRY(scene.write(stream));
    TRY(scene.meanwhile(stream));
    return look(stream);
}

static bool run_and_see(cm_step *step)
{
    scene.value++;
    assert_ok(cm_step_run(step, NULL, 0, scene.stream));
    assert_ok(cm_stream_synchronize(scene.stream));
    assert_words_at(scene.address, 4, scene.value);
    return *scene.seen == scene.value;
}

static size_t times_seen(uint64_t flags, call_fn *write, call_fn *meanwhile)
{
    cm_step *step = new_step(write_and_look, NULL, flags);
    scene.write = write;
    scene.meanwhile = meanwhile;
    size_t times = 0;
    for (int run = 0; run < RUNS; run++)
        times += run_and_see(step);
    return times;
}

#define assert_sent(...) assert_int_equal(times_seen(__VA_ARGS__), RUNS)

/* But for a kernel's first launch. */
#define assert_held(...) assert_in_range(times_seen(__VA_ARGS__), 0, on_gpu() ? RUNS : 1)

static cm_status nothing(cm_stream stream)
{
    (void)stream;
    return CM_OK;
}

static cm_status fill(cm_stream stream)
{
    return cm_buffer_fill(scene.field, cm_all(), &scene.value, 4, stream);
}

static cm_status launch(cm_stream stream)
{
    return launch_set(scene.field, cm_all(), scene.value, stream);
}

static cm_status write_from_the_stack(cm_stream stream)
{
    const uint32_t local = scene.value;
    return cm_buffer_write(scene.field, cm_range(0, 4), &local, stream);
}

static cm_status copy(cm_stream stream)
{
    TRY(cm_buffer_fill(scene.other, cm_all(), &scene.value, 4, stream));
    return cm_buffer_copy(scene.field, cm_all(), scene.other, cm_all(), stream);
}

static cm_status copy_all(cm_stream stream)
{
    const cm_copy copies[] = {
        {scene.field, cm_range(0, 8), scene.other, .source_region = cm_range(8, 8)},
        {scene.field, cm_range(16, 8), scene.other, .source_region = cm_range(0, 8)}};
    TRY(cm_buffer_fill(scene.other, cm_all(), &scene.value, 4, stream));
    return cm_copy_all(copies, 2, stream);
}

STEP_TEST(the_librarys_work_joins_and_so_do_kernels_under_a_flag, EVERY_PROMISE)
{
    set_scene();
    assert_held(flags, fill, nothing);
    assert_held(flags, write_from_the_stack, nothing);
    assert_held(flags, copy, nothing);
    assert_held(flags, copy_all, nothing);
    if (flags)
        assert_held(flags, launch, nothing);
    else
        assert_sent(flags, launch, nothing);
}

static cm_status synchronize_another_stream(cm_stream stream)
{
    (void)stream;
    return cm_stream_synchronize(scene.other_stream);
}

static cm_status synchronize_the_device(cm_stream stream)
{
    (void)stream;
    return cm_device_synchronize(CM_CURRENT_DEVICE);
}

static cm_status wait_for_the_field(cm_stream stream)
{
    (void)stream;
    return cm_buffer_wait(scene.field, cm_all());
}

static cm_status poll_the_field(cm_stream stream)
{
    (void)stream;
    for (bool done = false; !done;)
        TRY(cm_buffer_test(scene.field, cm_all(), &done));
    return CM_OK;
}

static cm_status read_the_field(cm_stream stream)
{
    (void)stream;
    uint32_t value = 0;
    TRY(cm_buffer_read(scene.field, cm_range(0, 4), &value, scene.other_stream));
    return value == scene.value ? CM_OK : CM_ERROR_CHECK;
}

static cm_status acquire_the_field_elsewhere(cm_stream stream)
{
    (void)stream;
    return try_acquire(scene.field, CM_DEVICE, cm_all(), CM_READ, scene.other_stream);
}

static cm_status copy_the_field_elsewhere(cm_stream stream)
{
    (void)stream;
    return cm_buffer_copy(scene.other, cm_all(), scene.field, cm_all(), scene.other_stream);
}

static cm_status acquire_another_buffer(cm_stream stream)
{
    return try_acquire(scene.other, CM_DEVICE, cm_all(), CM_READ, stream);
}

static cm_status fill_an_exposed_side(cm_stream stream)
{
    return cm_buffer_fill(scene.exposed, cm_all(), "x", 1, stream);
}

static cm_status set_own_memory(cm_stream stream)
{
    return cm_memset_async(scene.own_memory, cm_range(0, SIZE), 1, stream);
}

static cm_status mark_an_exposed_side(cm_stream stream)
{
    return cm_buffer_mark_modified(scene.exposed, cm_all(), CM_DEVICE, stream);
}

static cm_status lead_another_stream(cm_stream stream)
{
    return cm_stream_follow(scene.other_stream, stream, CM_CURRENT_DEVICE);
}

static cm_status follow_another_stream(cm_stream stream)
{
    return cm_stream_follow(stream, scene.other_stream, CM_CURRENT_DEVICE);
}

static call_fn *const from_any_thread[] = {mark_an_exposed_side,
                                           lead_another_stream,
                                           follow_another_stream,
                                           cm_stream_flush,
                                           cm_stream_synchronize,
                                           synchronize_the_device,
                                           wait_for_the_field,
                                           poll_the_field,
                                           read_the_field,
                                           acquire_another_buffer,
                                           acquire_the_field_elsewhere,
                                           copy_the_field_elsewhere,
                                           fill_an_exposed_side,
                                           set_own_memory};

static cm_status acquire_on_the_host(cm_stream stream)
{
    return try_acquire(scene.other, CM_HOST, cm_all(), CM_READ, stream);
}

static cm_status acquire_elsewhere(cm_stream stream)
{
    (void)stream;
    return acquire_another_buffer(scene.other_stream);
}

static cm_status take_a_pointer(cm_stream stream)
{
    (void)stream;
    return cm_buffer_pointer(scene.exposed, CM_DEVICE, &(void *){NULL});
}

static cm_status fill_another_buffer(cm_stream stream)
{
    return cm_buffer_fill(scene.other, cm_all(), "x", 1, stream);
}

static cm_status launch_on_another_buffer(cm_stream stream)
{
    return launch_add(scene.other, cm_all(), 1, stream);
}

static cm_status fill_elsewhere(cm_stream stream)
{
    (void)stream;
    return fill_another_buffer(scene.other_stream);
}

static cm_status launch_elsewhere(cm_stream stream)
{
    (void)stream;
    return launch_on_another_buffer(scene.other_stream);
}

/* Another thread's work sends nothing. */
static cm_status wait_for_other_work(cm_stream stream)
{
    busy(scene.other_stream);
    TRY(on_another_thread(fill_elsewhere, stream));
    return cm_buffer_wait(scene.other, cm_all());
}

static cm_status read_another_scalar(cm_stream stream)
{
    uint32_t word = 0;
    TRY(on_another_thread(launch_elsewhere, stream));
    return cm_buffer_read(scene.other, cm_range(0, 4), &word, scene.other_stream);
}

static void assert_each_sends(uint64_t flags, call_fn *const *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        note("flags %d, call %zu", (int)flags, i);
        assert_sent(flags, flags ? launch : fill, calls[i]);
    }
}

STEP_TEST(the_bodys_waits_acquires_and_other_work_send_the_list, EVERY_PROMISE)
{
    call_fn *const calls[] = {synchronize_another_stream,
                              acquire_on_the_host,
                              acquire_elsewhere,
                              take_a_pointer,
                              fill_elsewhere,
                              launch_elsewhere};
    set_scene();
    assert_sent(flags, fill, wait_for_other_work);
    scene.other = new_buffer(4);
    assert_sent(flags, fill, read_another_scalar);
    set_scene();
    assert_each_sends(flags, from_any_thread, COUNT_OF(from_any_thread));
    assert_each_sends(flags, calls, COUNT_OF(calls));
}

static call_fn *delegated;

static cm_status delegate(cm_stream stream)
{
    return on_another_thread(delegated, stream);
}

static cm_status call_in_body(const void *call, cm_stream stream)
{
    return (*(call_fn *const *)call)(stream);
}

static cm_status run_inner(call_fn *call, cm_stream stream)
{
    return cm_step_run(scene.inner, (const void *)&call, sizeof call, stream);
}

static cm_status step_on_another_buffer(cm_stream stream)
{
    return run_inner(fill_another_buffer, stream);
}

STEP_TEST(another_thread_sends_the_list_if_it_needs_the_work_or_the_stream, EVERY_PROMISE)
{
    call_fn *const calls[] = {fill_another_buffer, launch_on_another_buffer,
                              step_on_another_buffer};
    set_scene();
    scene.inner = new_step(call_in_body, NULL, flags);
    for (size_t i = 0; i < COUNT_OF(from_any_thread) + COUNT_OF(calls); i++) {
        note("flags %d, call %zu", (int)flags, i);
        delegated = i < COUNT_OF(calls) ? calls[i] : from_any_thread[i - COUNT_OF(calls)];
        assert_sent(flags, flags ? launch : fill, delegate);
    }
}

static cm_status trim(cm_stream stream)
{
    (void)stream;
    return cm_trim();
}

/* An exposed side that has ended is held back until such a wait. */
STEP_TEST(the_librarys_own_wait_for_the_device_sends_every_list, EVERY_PROMISE)
{
    set_scene();
    cm_step *step = new_step(write_and_look, NULL, flags);
    scene.write = fill;
    scene.meanwhile = delegate;
    delegated = trim;
    drop(scene.exposed);
    assert_true(run_and_see(step));
}

static cm_status swap_there_and_back(cm_stream stream)
{
    (void)stream;
    TRY(cm_buffer_swap(scene.field, scene.other));
    return cm_buffer_swap(scene.field, scene.other);
}

static cm_status use_a_temporary(cm_stream stream)
{
    cm_buffer *temporary;
    TRY(cm_buffer_create(SIZE, NULL, &temporary));
    const cm_status status = cm_buffer_copy(temporary, cm_all(), scene.field, cm_all(), stream);
    cm_buffer_decref(temporary);
    return status;
}

STEP_TEST(swaps_temporaries_and_other_threads_business_leave_the_list_alone, EVERY_PROMISE)
{
    set_scene();
    assert_held(flags, fill, swap_there_and_back);
    assert_held(flags, fill, use_a_temporary);
    scene.other = new_buffer(SIZE);
    delegated = fill_elsewhere;
    assert_held(flags, fill, delegate);
}

static cm_status give_up(cm_stream stream)
{
    TRY(fill(stream));
    TRY(launch(stream));
    return CM_ERROR_UNSUPPORTED;
}

STEP_TEST(the_list_is_sent_when_the_body_fails, EVERY_PROMISE)
{
    set_scene();
    scene.inner = new_step(call_in_body, NULL, flags);
    for (scene.value = 1; scene.value <= RUNS; scene.value++) {
        assert_status(CM_ERROR_UNSUPPORTED, run_inner(give_up, scene.stream));
        look(scene.stream);
        assert_ok(cm_stream_synchronize(scene.stream));
        assert_int_equal(*scene.seen, scene.value);
    }
}

static cm_status enter_a_step(cm_stream stream)
{
    return run_inner(nothing, stream);
}

static cm_status enter_a_step_elsewhere(cm_stream stream)
{
    (void)stream;
    return enter_a_step(scene.other_stream);
}

static cm_status fill_in_a_step(cm_stream stream)
{
    return run_inner(fill, stream);
}

static cm_status launch_in_a_step(cm_stream stream)
{
    return run_inner(launch, stream);
}

STEP_TEST(a_nested_step_shares_the_list_unless_only_one_has_a_flag, EVERY_PROMISE)
{
    set_scene();
    foreach (inner_flags, step_flags) {
        note("flags %d around %d", (int)flags, (int)*inner_flags);
        scene.inner = new_step(call_in_body, NULL, *inner_flags);
        assert_sent(flags, fill, enter_a_step_elsewhere);
        if (!flags == !*inner_flags) {
            assert_held(flags, fill, enter_a_step);
            assert_held(flags, flags ? launch_in_a_step : fill_in_a_step, nothing);
        } else {
            assert_sent(flags, fill, enter_a_step);
            assert_sent(flags, fill_in_a_step, nothing);
            assert_sent(flags, launch_in_a_step, nothing);
        }
    }
}

static size_t followers;

static cm_status add_followers(cm_stream stream)
{
    for (size_t i = 0; i < followers; i++)
        TRY(fill_another_buffer(stream));
    return CM_OK;
}

STEP_TEST(a_long_list_is_sent_and_sooner_if_the_device_is_idle, EVERY_PROMISE)
{
    set_scene();
    followers = 3; /* it is long enough just as the run ends */
    assert_held(flags, fill, add_followers);
    followers = flags == CM_STEP_CONCURRENT ? 100 : 8;
    assert_sent(flags, fill, add_followers);

    followers = 300;
    cm_step *step = new_step(write_and_look, NULL, flags);
    assert_ok(cm_step_run(step, NULL, 0, scene.stream));
    assert_true(run_and_see(step));
}

static void assert_nothing_joins(uint64_t flags)
{
    assert_sent(flags, fill, nothing);
    assert_sent(flags, launch, nothing);
    assert_sent(flags, copy_all, nothing);
}

STEP_TEST(nothing_joins_on_an_exposed_or_wrapped_side, EVERY_PROMISE)
{
    set_scene();
    pointer_of(scene.field, CM_DEVICE);
    assert_nothing_joins(flags);

    set_scene_for(new_buffer_with(SIZE, CM_BUFFER_SINGLE_COPY));
    pointer_of(scene.field, CM_HOST);
    assert_nothing_joins(flags);

    uint8_t *memory = new_memory(on_gpu() ? CM_MEMORY_DEVICE : CM_MEMORY_PAGEABLE, SIZE);
    set_scene_for(new_wrap(CM_DEVICE, memory, SIZE, 0));
    assert_nothing_joins(flags);
}

STEP_TEST(nothing_joins_on_memory_that_a_graph_holds, EVERY_PROMISE)
{
    set_scene();
    begin_capture(scene.other_stream);
    assert_ok(try_acquire(scene.field, CM_DEVICE, cm_all(), CM_READ_WRITE, scene.other_stream));
    end_capture();
    assert_nothing_joins(flags);
}

static cm_status write_from_own_memory(cm_stream stream)
{
    kernel_set(stream, scene.own_memory, 1, scene.value);
    TRY(cm_buffer_write(scene.field, cm_range(0, 4), scene.own_memory, stream));
    kernel_set(stream, scene.own_memory, 1, 0);
    return CM_OK;
}

static cm_status read_into_own_memory(cm_stream stream)
{
    TRY(fill(stream));
    return cm_buffer_read(scene.field, cm_all(), scene.own_memory, stream);
}

static cm_status copy_from_an_exposed_side(cm_stream stream)
{
    TRY(cm_buffer_fill(scene.exposed, cm_all(), &scene.value, 4, stream));
    return cm_buffer_copy(scene.field, cm_all(), scene.exposed, cm_all(), stream);
}

STEP_TEST(nothing_joins_that_touches_memory_which_the_program_can_reach, EVERY_PROMISE)
{
    set_scene();
    assert_sent(flags, write_from_own_memory, nothing);
    assert_sent(flags, copy_from_an_exposed_side, nothing);
    scene.address = scene.own_memory;
    assert_sent(flags, read_into_own_memory, nothing);
}

STEP_TEST(nothing_joins_while_a_device_access_is_open_on_the_stream, EVERY_PROMISE)
{
    set_scene();
    cm_access *open = open_device(new_buffer(SIZE), cm_all(), CM_OVERWRITE, scene.stream);
    assert_nothing_joins(flags);
    drop(open);
    open_device(new_buffer(SIZE), cm_all(), CM_OVERWRITE, scene.other_stream);
    open_host(new_buffer(SIZE), cm_all(), CM_OVERWRITE);
    assert_held(flags, fill, nothing);
}

STEP_TEST(the_legacy_stream_keeps_a_list_under_both_names_and_the_per_thread_one_none,
          EVERY_PROMISE)
{
    set_scene();
    scene.stream = PER_THREAD_STREAM;
    assert_nothing_joins(flags);
    scene.stream = NULL;
    assert_held(flags, fill, nothing);
    scene.other_stream = LEGACY_STREAM;
    delegated = fill_elsewhere;
    assert_sent(flags, fill, delegate);
}

BARE_TEST(nothing_joins_in_checking_mode_or_with_steps_off)
{
    for (int checking = 0; checking < 2; checking++) {
        restart_with("check", checking ? "1" : "0", "steps", checking ? "on" : "off");
        set_scene();
        foreach (flags, step_flags)
            assert_nothing_joins(*flags);
        assert_int_equal(cm_count(NULL, CM_COUNT_STEP_RECORDINGS), 0);
        release_owned();
    }
}

static cm_kernel shaped;
static void *undeclared;

/* Copies the value out of undeclared memory, if there is some, which raw launches set and spoil. */
static cm_status launch_shaped(cm_stream stream)
{
    const job work = {undeclared ? JOB_COPY : JOB_SET, scene.value, 4, .source = undeclared};
    const cm_argument arguments[] = {cm_value(&work, sizeof work),
                                     cm_inside(cm_inout(scene.field), offsetof(job, target))};
    kernel_set(stream, undeclared, undeclared != NULL, scene.value);
    TRY(cm_launch(&shaped, arguments, 2, stream));
    kernel_set(stream, undeclared, undeclared != NULL, 0);
    return CM_OK;
}

static cm_step *new_shaped_step(void)
{
    set_scene();
    shaped = job_kernel(1);
    undeclared = NULL;
    scene.write = launch_shaped;
    scene.meanwhile = nothing;
    return new_step(write_and_look, NULL, CM_STEP_DEFERRED);
}

SUITE_TEST(a_kernel_goes_out_at_once_when_it_or_its_block_or_shared_size_is_new)
{
    stop_runtime();
    cm_step *step = new_shaped_step();
    for (int change = 0; change < 3; change++) {
        note("change %d", change);
        shaped.block[0] = change > 0 ? 64 : 32;
        shaped.shared_size = change > 1 ? 128 : 0;
        assert_true(run_and_see(step));
        shaped.grid[0]++;
        assert_true(!run_and_see(step) || on_gpu());
    }
}

SUITE_TEST(a_deferred_kernel_goes_out_at_once_while_a_value_holds_an_address)
{
    cm_step *step = new_shaped_step();
    uint8_t *const memories[] = {scene.own_memory, scene.own_memory + 100,
                                 new_memory(CM_MEMORY_PINNED, 4)};
    foreach (memory, memories) {
        note("memory %td", memory - memories);
        undeclared = NULL;
        for (int run = 0; run < RUNS; run++)
            assert_true(!run_and_see(step) || run == 0 || on_gpu());
        undeclared = *memory;
        for (int run = 0; run < RUNS; run++)
            assert_true(run_and_see(step));
    }
}
