/* Small cases of the faults that users of mirrored buffers meet. Those that need the CUDA runtime
 * itself are in ../gpu/. */
#include <errands.h>
#include <suite.h>

#include <sys/wait.h>
#include <unistd.h>

enum {
    SIZE = 400
};

SUITE_TEST(memory_is_not_reused_under_a_stream)
{
    cm_stream other = new_stream();
    assert_ok(cm_trim());
    cm_buffer *a = new_words(SIZE, 1, CM_DEVICE);
    cm_buffer *seen = seen_by_kernel(a, new_stream());
    drop(a);
    cm_buffer *b = new_buffer(SIZE);
    assert_ok(cm_buffer_fill(b, cm_all(), &(uint32_t){2}, 4, other));
    assert_words(b, cm_all(), 2);
    assert_words(seen, cm_all(), 1);
}

SUITE_TEST(pinned_memory_is_neither_rounded_up_nor_hoarded)
{
    restart_with("host_cache", "128MiB");
    const size_t sizes[] = {33 * MIB, 65 * MIB, 129 * MIB};
    foreach (size, sizes) {
        cm_buffer *buffer = new_buffer_with(*size, CM_BUFFER_LAZY_DEVICE);
        host_set(buffer, cm_range(0, 4), 1);
        assert_in_range(cm_count(buffer, CM_COUNT_HOST_BYTES), *size, *size + *size / 8);
        drop(buffer);
        assert_true(cm_count(NULL, CM_COUNT_CACHED_HOST_BYTES) <= 128 * MIB);
    }
}

typedef struct visit {
    cm_buffer *buffer;
    uint32_t word;
    int current_device;
} visit;

static cm_status use_and_drop(void *argument)
{
    visit *task = argument;
    cm_status status = cm_buffer_read(task->buffer, cm_range(0, 4), &task->word, NULL);
    cm_buffer_decref(task->buffer);
    cm_buffer *probe = NULL;
    if (status == CM_OK)
        status = cm_buffer_create(0, NULL, &probe);
    task->current_device = cm_buffer_device(probe);
    cm_buffer_decref(probe);
    return status;
}

SUITE_TEST(a_buffer_lives_on_its_device_whichever_is_current)
{
    if (!on_gpu())
        restart_with("sim_devices", "2");
    if (cm_device_count() < 2)
        skip();
    visit task = {.buffer = new_buffer_on(1, SIZE)};
    assert_ok(cm_buffer_fill(task.buffer, cm_all(), &(uint32_t){5}, 4, NULL));
    assert_int_equal(cm_buffer_device(disown(task.buffer)), 1);
    run_errand(use_and_drop, &task);
    assert_int_equal(task.word, 5);
    assert_int_equal(task.current_device, 0);
    assert_int_equal(cm_buffer_device(new_buffer(0)), 0);
}

BARE_TEST(the_last_reference_may_go_during_exit)
{
    assert_prints("'" LATE_EXIT_PATH "'", "");
}

BARE_TEST(a_fork_leaves_pinned_shadows_alone)
{
    cm_buffer *small = new_words(SIZE, 1, CM_HOST);
    cm_buffer *large = new_words(4 * MIB, 1, CM_HOST);
    assert_int_equal(system("true"), 0);
    pid_t child = fork();
    if (child == 0) {
        execlp("sleep", "sleep", "0.05", (char *)NULL);
        _exit(1);
    }
    cm_buffer *buffers[] = {small, large};
    foreach (buffer, buffers) {
        host_set(*buffer, cm_all(), 2);
        device_add(*buffer, cm_all(), 1, NULL);
        assert_words(*buffer, cm_all(), 3);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void use_a_temporary(cm_stream stream)
{
    cm_buffer *temporary = new_buffer(MIB);
    host_set(temporary, cm_all(), 1);
    device_add(temporary, cm_all(), 1, stream);
    assert_words(temporary, cm_all(), 2);
    drop(temporary);
}

BARE_TEST(a_warm_temporary_waits_for_no_other_stream)
{
    cm_stream stream = new_stream();
    use_a_temporary(stream);
    new_gated_stream();
    use_a_temporary(stream);
    assert_gate_closed();
}

SUITE_TEST(empty_buffers_take_every_call)
{
    cm_buffer *empty = new_buffer(0);
    cm_buffer *other = new_clone(empty, NULL);
    assert_ok(try_acquire(empty, CM_HOST, cm_all(), CM_READ_WRITE, NULL));
    assert_ok(try_acquire(empty, CM_DEVICE, cm_all(), CM_READ_WRITE, NULL));
    assert_ok(cm_buffer_fill(empty, cm_all(), &(uint32_t){1}, 4, NULL));
    assert_ok(cm_buffer_copy(empty, cm_all(), other, cm_all(), NULL));
    assert_ok(cm_buffer_swap(empty, other));
    assert_ok(cm_buffer_resize(empty, SIZE, NULL));
    device_set(empty, cm_all(), 1, NULL);
    assert_words(empty, cm_all(), 1);
    assert_ok(cm_buffer_resize(empty, 0, NULL));
    assert_ok(cm_buffer_shrink_to_fit(empty, NULL));
    assert_int_equal(cm_buffer_size(new_view(empty, cm_all())), 0);
    assert_int_equal(cm_buffer_size(new_wrap(CM_HOST, new_noise(1), 0, 0)), 0);
    assert_state(empty, cm_all(), CM_STATE_UNWRITTEN);
}

/* Only a few pages are touched, and no shadow is made. */
BARE_TEST(sizes_past_32_bits_do_not_wrap)
{
    const size_t line = 4 * GIB;
    cm_buffer *buffer = new_buffer(5 * GIB);
    uint32_t words[16];
    assert_ok(cm_buffer_fill(buffer, cm_range(0, 64), &(uint32_t){1}, 4, NULL));
    assert_ok(cm_buffer_fill(buffer, cm_range(line - 32, 64), &(uint32_t){2}, 4, NULL));
    assert_ok(cm_buffer_write(buffer, cm_range(line + 8, 8), (uint32_t[]){3, 3}, NULL));
    assert_ok(cm_buffer_fill(buffer, cm_rect(line - 28, 8, 3, 24), &(uint32_t){4}, 4, NULL));

    assert_ok(cm_buffer_read(buffer, cm_range(line - 32, 64), words, NULL));
    assert_bytes_at(words, ((uint32_t[]){2, 4, 4, 2, 2, 2, 2, 4, 4, 2, 3, 3, 2, 4, 4, 2}), 64);
    assert_ok(cm_buffer_read(buffer, cm_rect(8, 4, 2, line), words, NULL));
    assert_bytes_at(words, ((uint32_t[]){1, 3}), 8);
    assert_ok(cm_buffer_read(buffer, cm_indexed((int32_t[]){(1 << 30) + 2}, 4, 1, 4), words, NULL));
    assert_int_equal(words[0], 3);
    assert_ok(cm_buffer_read(buffer, cm_range(0, 64), words, NULL));
    assert_words_at(words, 64, 1);
}

static void queue_step(const cm_access *accesses, cm_stream stream)
{
    kernel_add(stream, accesses[0].data, SIZE / 4, 1);
    kernel_copy(stream, accesses[1].data, accesses[0].data, SIZE);
}

/* The simulated device makes no graphs, so there the step is queued anew each time. */
SUITE_TEST(a_captured_step_is_replayed)
{
    cm_stream stream = new_stream();
    cm_buffer *counter = new_words(SIZE, 5, CM_HOST);
    cm_buffer *output = new_buffer(SIZE);
    const cm_request uses[] = {{counter, CM_READ_WRITE, {0}}, {output, CM_OVERWRITE, {0}}};
    cm_access *accesses = new_accesses(2);

    begin_capture(stream);
    assert_ok(cm_acquire_all(uses, 2, stream, accesses));
    if (on_gpu())
        queue_step(accesses, stream);
    assert_ok(cm_release_all(accesses, 2));
    assert_status(CM_ERROR_CAPTURE, cm_buffer_fill(counter, cm_all(), "x", 1, stream));
    end_capture();

    for (int step = 0; step < 10; step++) {
        assert_ok(cm_acquire_all(uses, 2, stream, accesses));
        if (on_gpu())
            launch_graph(stream);
        else
            queue_step(accesses, stream);
        assert_ok(cm_release_all(accesses, 2));
    }
    assert_words(output, cm_all(), 15);
}
