/* Exposed memory is held back until the whole device has been waited for, which harms no capture.
 */
#include <barriers.h>
#include <errands.h>
#include <suite.h>

#include <unistd.h>

enum {
    SIZE = 4096,
    MOST_HELD = 17
};

static const cm_side sides[] = {CM_HOST, CM_DEVICE};

static cm_status decref(void *buffer)
{
    cm_buffer_decref(buffer);
    return CM_OK;
}

static void drop_under_kernel_and_capture(cm_side side)
{
    make_simulated_work_late();
    assert_ok(cm_trim());
    cm_stream capturing = new_stream();
    cm_buffer *buffer = new_buffer(SIZE);
    uint8_t *exposed = pointer_of(buffer, side);
    cm_stream gated = new_gated_stream();
    kernel_set(gated, exposed, SIZE / 4, 9);

    begin_capture(capturing);
    run_errand(decref, disown(buffer));
    assert_gate_closed();
    assert_int_equal(cached_on(side), SIZE);
    cm_buffer *next = new_buffer(SIZE);
    assert_ptr_not_equal(pointer_of(next, side), exposed);
    open_gate();
    end_capture();

    host_set(next, cm_all(), 7);
    device_add(next, cm_all(), 1, capturing);
    assert_ok(cm_trim());
    assert_true(gate_was_passed());
    assert_int_equal(cached_on(side), 0);
    assert_words(next, cm_all(), 8);
}

BARE_TEST(an_exposed_device_side_is_dropped_without_a_wait_while_another_thread_captures)
{
    drop_under_kernel_and_capture(CM_DEVICE);
}

BARE_TEST(an_exposed_shadow_is_dropped_without_a_wait_while_another_thread_captures)
{
    drop_under_kernel_and_capture(CM_HOST);
}

static struct {
    cm_buffer *buffer;
    cm_stream stream;
    bool done;
} shared;

static cm_status grow(void *unused)
{
    (void)unused;
    return cm_buffer_resize(shared.buffer, MIB, shared.stream);
}

SUITE_TEST(growth_awaits_unseen_work_while_another_thread_captures)
{
    make_simulated_work_late();
    cm_stream capturing = new_stream(), unseen = new_stream();
    shared.stream = new_stream();
    foreach (side, sides) {
        note("side %d", *side);
        shared.buffer = new_words(SIZE, 1, *side);
        uint8_t *exposed = pointer_of(shared.buffer, *side);
        kernel_delay(unseen, LONG_MICROSECONDS);
        kernel_set(unseen, exposed, SIZE / 4, 9);
        begin_capture(capturing);
        run_errand(grow, NULL);
        end_capture();
        assert_words(shared.buffer, cm_range(0, SIZE), 9);
    }
}

static cm_status test_buffer(void *unused)
{
    (void)unused;
    return cm_buffer_test(shared.buffer, cm_all(), &shared.done);
}

SUITE_TEST(a_test_awaits_the_whole_device_while_any_thread_captures)
{
    make_simulated_work_late();
    cm_stream stream = new_stream();
    for (int elsewhere = 0; elsewhere <= 1; elsewhere++) {
        note("testing on %s thread", elsewhere ? "another" : "the capturing");
        shared.buffer = new_buffer_with(SIZE, CM_BUFFER_SINGLE_COPY);
        shared.done = false;
        host_set(shared.buffer, cm_all(), 1);
        const uint32_t *words = (const uint32_t *)address_of(shared.buffer, CM_HOST);
        cm_access *access = open_device(shared.buffer, cm_all(), CM_OVERWRITE, stream);
        kernel_delay(stream, LONG_MICROSECONDS);
        kernel_set(stream, access->data, SIZE / 4, 6);
        begin_capture(stream);
        assert_status(CM_ERROR_CAPTURE, cm_release(access));
        if (elsewhere)
            run_errand(test_buffer, NULL);
        else
            assert_ok(test_buffer(NULL));
        assert_true(shared.done);
        assert_int_equal(words[SIZE / 4 - 1], 6);
        end_capture();
    }
}

SUITE_TEST(many_exposed_drops_hold_back_little_and_reuse_it)
{
    foreach (side, sides) {
        note("side %d", *side);
        assert_ok(cm_trim());
        uint64_t allocations = cm_count(NULL, CM_COUNT_BACKEND_ALLOCATIONS);
        for (int i = 0; i < 200; i++) {
            cm_buffer *buffer = new_buffer_with(SIZE, CM_BUFFER_LAZY_DEVICE);
            pointer_of(buffer, *side);
            drop(buffer);
            assert_in_range(cached_on(*side), SIZE, MOST_HELD * SIZE);
        }
        assert_in_range(cm_count(NULL, CM_COUNT_BACKEND_ALLOCATIONS) - allocations, 2, MOST_HELD);
    }
}

SUITE_TEST(without_a_cache_an_exposed_drop_waits_and_frees_at_once)
{
    restart_with("device_cache", "0", "host_cache", "0");
    cm_stream unseen = new_stream();
    uint32_t *witness = (uint32_t *)new_memory(CM_MEMORY_PINNED, sizeof *witness);
    foreach (side, sides) {
        note("side %d", *side);
        *witness = 0;
        cm_buffer *buffer = new_buffer(SIZE);
        uint8_t *exposed = pointer_of(buffer, *side);
        kernel_set(busy(unseen), exposed, SIZE / 4, 9);
        kernel_copy(unseen, witness, exposed, sizeof *witness);
        drop(buffer);
        assert_int_equal(cached_on(*side), 0);
        assert_int_equal(*witness, 9);
    }
}

static void *allocate(size_t size, int device, void *user)
{
    (void)device, (void)user;
    return aligned_alloc(4096, size);
}

static void note_first_word_and_free(void *memory, size_t size, int device, void *word)
{
    (void)size, (void)device;
    *(uint32_t *)word = *(uint32_t *)memory;
    free(memory);
}

SUITE_TEST(an_allocator_gets_exposed_memory_back_at_once_and_idle)
{
    static uint32_t returned;
    returned = 0;
    stop_runtime();
    assert_ok(cm_set_allocator(
        CM_HOST, &(cm_allocator){allocate, note_first_word_and_free, &returned, {0}}));
    cm_stream unseen = new_stream();
    cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
    uint8_t *exposed = pointer_of(buffer, CM_HOST);
    kernel_set(busy(unseen), exposed, SIZE / 4, 9);
    drop(buffer);
    assert_int_equal(returned, 9);
}

static cm_status trim(void *unused)
{
    (void)unused;
    return cm_trim();
}

static cm_status make_60_mib(void *unused)
{
    (void)unused;
    cm_buffer *buffer = NULL;
    cm_status status = cm_buffer_create(60 * MIB, NULL, &buffer);
    cm_buffer_decref(buffer);
    return status;
}

static void allocate_during_trim(bool exposes)
{
    needs_sim();
    restart_with("sim_memory", "64M", "device_cache", "32M", "sim_seed", "1");
    cm_stream stream = new_stream();
    barrier *held = new_barrier();
    cm_buffer *small = new_buffer(8 * MIB);
    if (exposes)
        pointer_of(small, CM_DEVICE);
    kernel_barrier(stream, held, PATIENCE_MICROSECONDS);
    device_set(small, cm_range(0, 4), 1, stream);
    drop(small);

    errand *trimmer = start_errand(trim, NULL);
    while (!barrier_was_reached(held) && !errand_is_done(trimmer))
        usleep(100);
    errand *maker = start_errand(make_60_mib, NULL);
    while (!errand_has_begun(maker))
        usleep(100);
    usleep(50000); /* a thread that is later than this only makes the test easier to pass */
    assert_false(errand_is_done(maker));
    barrier_lift(held);
    finish_errand(maker);
    finish_errand(trimmer);
}

SUITE_TEST(an_allocation_waits_for_cached_memory_that_another_thread_is_freeing)
{
    allocate_during_trim(false);
}

SUITE_TEST(an_allocation_waits_for_held_back_memory_that_another_thread_is_freeing)
{
    allocate_during_trim(true);
}
