/* A thread that waits for a kernel holds up no other thread. */
#include <barriers.h>
#include <errands.h>
#include <suite.h>

#include <unistd.h>

enum {
    SMALL = 64,
    LARGE = 24 << 20, /* More than the staging memory that one transfer has in flight. */
    PART = 256
};

/* The call concerns the first `size` bytes of `buffer`, and perhaps of `partner`. Four parts follow
 * them, for the other thread. All words start as 1, and a kernel that is held back adds 1 to those
 * of the call. */
static struct scene {
    cm_buffer *buffer, *partner;
    cm_buffer *list, *listed;
    size_t size;
    cm_region range;
    cm_stream held_stream, stream;
    uint8_t *memory; /* The caller's: 5 in each word, unless the call reads into it. */
} scene;

typedef struct waiting_call {
    cm_status (*call)(void *);
    void (*before_the_kernel)(void), (*behind_the_kernel)(void);
    size_t size;
    uint32_t flags;
    cm_memory_kind memory;
    uint32_t in_memory, in_buffer; /* The words afterwards. */
    bool may_return_early;         /* It waits only if it runs out of staging memory. */
    bool takes_all_bytes, moves_memory;
} waiting_call;

static cm_region part(size_t number)
{
    return cm_range(scene.size + number * PART, PART);
}

static cm_buffer *new_ones(uint32_t flags)
{
    cm_buffer *buffer = new_buffer_with(scene.size + 4 * PART, flags);
    host_set(buffer, cm_all(), 1);
    assert_ok(cm_buffer_prefetch(buffer, cm_all(), CM_DEVICE, NULL));
    assert_ok(cm_buffer_wait(buffer, cm_all()));
    return buffer;
}

static void use_other_bytes(cm_buffer *buffer, cm_stream stream)
{
    host_set(buffer, part(2), 3);
    device_add(buffer, part(2), 1, stream);
    assert_words(buffer, part(2), 4);
}

static void set_the_scene(const waiting_call *row, bool on_held_stream)
{
    scene = (struct scene){.size = row->size ? row->size : SMALL, .held_stream = new_stream()};
    scene.stream = on_held_stream ? scene.held_stream : new_stream();
    scene.range = cm_range(0, scene.size);
    scene.buffer = new_ones(row->flags);
    scene.partner = new_ones(row->flags);
    scene.memory = new_memory(row->memory, scene.size);
    set_words(scene.memory, scene.size, 5);
    if (row->before_the_kernel)
        row->before_the_kernel();
}

/* Without `holding` it is a rehearsal, in which a GPU loads its kernels. Loading one may wait. */
static void play(const waiting_call *row, bool on_held_stream, bool holding)
{
    set_the_scene(row, on_held_stream);
    cm_stream own_stream = new_stream();
    cm_access *older = new_accesses(2);
    if (!row->moves_memory) {
        assert_ok(cm_buffer_acquire_host(scene.buffer, part(0), CM_READ_WRITE, &older[0]));
        assert_ok(
            cm_buffer_acquire_device(scene.buffer, part(1), CM_READ_WRITE, own_stream, &older[1]));
    }
    barrier *held = new_barrier();
    if (holding)
        kernel_barrier(scene.held_stream, held, PATIENCE_MICROSECONDS);
    device_add(scene.buffer, scene.range, 1, scene.held_stream);
    if (row->behind_the_kernel)
        row->behind_the_kernel();

    errand *waiter = start_errand(row->call, NULL);
    let_it_reach_its_wait(waiter, held);
    assert_in_range(cm_buffer_size(scene.buffer), scene.size + 4 * PART,
                    row->moves_memory ? MIB : scene.size + 4 * PART);
    assert_state(scene.buffer, part(3), CM_STATE_SYNCED);
    assert_ok(cm_release(&older[0]));
    assert_ok(cm_release(&older[1]));
    if (!row->takes_all_bytes)
        use_other_bytes(scene.buffer, own_stream);
    use_other_bytes(scene.partner, own_stream);
    if (barrier_was_passed(held))
        fail_at(__FILE__, __LINE__, "this thread waited for the other thread's kernel");
    if (holding && !row->may_return_early)
        assert_false(errand_is_done(waiter));

    barrier_lift(held);
    finish_errand(waiter);
    assert_words_at(scene.memory, scene.size, row->in_memory ? row->in_memory : 5);
    assert_words(scene.buffer, scene.range, row->in_buffer ? row->in_buffer : 2);
    assert_words(scene.buffer, part(2), row->takes_all_bytes ? 1 : 4);
    assert_words(scene.buffer, part(3), 1);
    release_owned();
}

#define assert_others_go_on(...) check_others_go_on(&(waiting_call){.call = __VA_ARGS__})

static void check_others_go_on(const waiting_call *row)
{
    make_simulated_work_late();
    note("the rehearsal");
    if (on_gpu())
        play(row, false, false);
    note("a call on another stream than the kernel's");
    play(row, false, true);
    note("a call on the kernel's stream");
    play(row, true, true);
}

static void queue_a_download(void)
{
    assert_ok(cm_buffer_prefetch(scene.buffer, scene.range, CM_HOST, scene.held_stream));
}

static cm_status copy_out(cm_intent intent)
{
    cm_access access;
    cm_status status = cm_buffer_acquire_host(scene.buffer, scene.range, intent, &access);
    if (status != CM_OK)
        return status;
    memcpy(scene.memory, access.data, scene.size);
    return cm_release(&access);
}

static cm_status acquire_to_read(void *unused)
{
    (void)unused;
    return copy_out(CM_READ);
}

static cm_status acquire_to_update(void *unused)
{
    (void)unused;
    return copy_out(CM_READ_WRITE);
}

static cm_status acquire_to_overwrite(void *unused)
{
    (void)unused;
    cm_access access;
    cm_status status = cm_buffer_acquire_host(scene.buffer, scene.range, CM_OVERWRITE, &access);
    if (status != CM_OK)
        return status;
    memcpy(access.data, scene.memory, scene.size);
    return cm_release(&access);
}

BARE_TEST(others_go_on_during_a_host_acquire)
{
    assert_others_go_on(acquire_to_read, .in_memory = 2);
    assert_others_go_on(acquire_to_update, .in_memory = 2);
}

BARE_TEST(others_go_on_during_a_host_acquire_behind_a_download)
{
    assert_others_go_on(acquire_to_read, .behind_the_kernel = queue_a_download, .in_memory = 2);
    assert_others_go_on(acquire_to_overwrite, .behind_the_kernel = queue_a_download,
                        .in_buffer = 5);
}

BARE_TEST(others_go_on_during_a_host_acquire_of_a_pageable_shadow)
{
    assert_others_go_on(acquire_to_read, .flags = CM_BUFFER_PAGEABLE, .in_memory = 2);
    assert_others_go_on(acquire_to_read, .flags = CM_BUFFER_PAGEABLE, .size = LARGE,
                        .in_memory = 2);
}

BARE_TEST(others_go_on_during_a_host_acquire_of_a_single_copy)
{
    assert_others_go_on(acquire_to_read, .flags = CM_BUFFER_SINGLE_COPY, .in_memory = 2);
}

static cm_status read_range(void *unused)
{
    (void)unused;
    return cm_buffer_read(scene.buffer, scene.range, scene.memory, scene.stream);
}

BARE_TEST(others_go_on_during_a_read_into_pageable_memory)
{
    assert_others_go_on(read_range, .in_memory = 2);
    assert_others_go_on(read_range, .size = LARGE, .in_memory = 2);
}

BARE_TEST(others_go_on_during_a_read_into_pinned_memory)
{
    assert_others_go_on(read_range, .memory = CM_MEMORY_PINNED, .in_memory = 2);
    assert_others_go_on(read_range, .memory = CM_MEMORY_PINNED, .size = LARGE, .in_memory = 2);
}

static cm_status write_range(void *unused)
{
    (void)unused;
    return cm_buffer_write(scene.buffer, scene.range, scene.memory, scene.stream);
}

BARE_TEST(others_go_on_during_a_write_from_pageable_memory)
{
    assert_others_go_on(write_range, .in_buffer = 5, .may_return_early = true);
    assert_others_go_on(write_range, .size = LARGE, .in_buffer = 5, .may_return_early = true);
}

BARE_TEST(others_go_on_during_a_write_from_pinned_memory)
{
    assert_others_go_on(write_range, .memory = CM_MEMORY_PINNED, .in_buffer = 5);
    assert_others_go_on(write_range, .memory = CM_MEMORY_PINNED, .size = LARGE, .in_buffer = 5);
}

static cm_status wait_for_range(void *unused)
{
    (void)unused;
    return cm_buffer_wait(scene.buffer, scene.range);
}

BARE_TEST(others_go_on_during_a_wait)
{
    assert_others_go_on(wait_for_range);
}

static cm_status expose_the_device_side(void *unused)
{
    (void)unused;
    void *pointer = NULL;
    return cm_buffer_pointer(scene.buffer, CM_DEVICE, &pointer);
}

BARE_TEST(others_go_on_while_a_pointer_is_handed_out)
{
    assert_others_go_on(expose_the_device_side, .takes_all_bytes = true);
}

static cm_status download(void *unused)
{
    (void)unused;
    return cm_buffer_device_to_host(scene.buffer, scene.range, scene.stream);
}

static cm_status prefetch_to_host(void *unused)
{
    (void)unused;
    return cm_buffer_prefetch(scene.buffer, scene.range, CM_HOST, scene.stream);
}

BARE_TEST(others_go_on_during_an_explicit_download)
{
    assert_others_go_on(download);
    assert_others_go_on(download, .flags = CM_BUFFER_PAGEABLE);
}

BARE_TEST(others_go_on_during_a_prefetch_to_a_pageable_shadow)
{
    assert_others_go_on(prefetch_to_host, .flags = CM_BUFFER_PAGEABLE, .may_return_early = true);
}

static void list_the_range(void)
{
    host_set(scene.list = new_buffer(2 * sizeof(uint32_t)), cm_range(0, 4), 0);
    host_set(scene.list, cm_range(4, 4), 2);
    assert_ok(cm_buffer_prefetch(scene.list, cm_all(), CM_DEVICE, NULL));
    assert_ok(cm_buffer_wait(scene.list, cm_all()));
    scene.listed = new_view(scene.buffer, scene.range);
}

static void download_half(void)
{
    assert_ok(cm_buffer_prefetch(scene.listed, cm_range(0, SMALL / 2), CM_HOST, scene.held_stream));
}

static cm_status download_listed(void *unused)
{
    (void)unused;
    return cm_buffer_device_to_host(scene.listed, cm_indexed_by(scene.list, 4, 2, SMALL / 4),
                                    scene.stream);
}

/* To pick the stale records, the host fetches the list. */
BARE_TEST(others_go_on_during_a_download_by_an_index_buffer)
{
    assert_others_go_on(download_listed, .before_the_kernel = list_the_range,
                        .behind_the_kernel = download_half);
}

static void expose_the_shadow(void)
{
    pointer_of(scene.buffer, CM_HOST);
}

static cm_status fill_range(void *unused)
{
    (void)unused;
    return cm_buffer_fill(scene.buffer, scene.range, &(uint32_t){7}, 4, scene.stream);
}

BARE_TEST(others_go_on_during_a_fill_of_an_exposed_shadow)
{
    assert_others_go_on(fill_range, .before_the_kernel = expose_the_shadow,
                        .behind_the_kernel = queue_a_download, .in_buffer = 7);
}

static cm_status grow(void *unused)
{
    (void)unused;
    return cm_buffer_resize(scene.buffer, MIB, scene.stream);
}

BARE_TEST(others_go_on_during_a_resize_that_carries_a_shadow)
{
    assert_others_go_on(grow, .behind_the_kernel = queue_a_download, .takes_all_bytes = true,
                        .moves_memory = true);
}

static void overwrite_the_shadow(void)
{
    host_set(scene.buffer, scene.range, 6);
}

static cm_status acquire_both(void *unused)
{
    (void)unused;
    const cm_request requests[] = {{scene.partner, CM_READ_WRITE, scene.range},
                                   {scene.buffer, CM_READ_WRITE, scene.range}};
    cm_access accesses[2];
    cm_status status = cm_acquire_all(requests, 2, scene.stream, accesses);
    if (status != CM_OK)
        return status;
    kernel_add(scene.stream, accesses[1].data, scene.size / 4, 1);
    return cm_release_all(accesses, 2);
}

BARE_TEST(others_go_on_during_an_acquire_of_pageable_shadows)
{
    assert_others_go_on(acquire_both, .behind_the_kernel = overwrite_the_shadow,
                        .flags = CM_BUFFER_PAGEABLE, .size = LARGE, .in_buffer = 7,
                        .may_return_early = true);
}

BARE_TEST(a_waiting_host_acquire_lets_a_conflicting_kernel_go_first)
{
    cm_status (*const acquires[])(void *) = {acquire_to_read, acquire_to_update};
    make_simulated_work_late();
    foreach (acquire, acquires) {
        set_the_scene(&(waiting_call){0}, false);
        barrier *held = new_barrier();
        kernel_barrier(scene.held_stream, held, PATIENCE_MICROSECONDS);
        device_add(scene.buffer, scene.range, 1, scene.held_stream);
        errand *waiter = start_errand(*acquire, NULL);
        let_it_reach_its_wait(waiter, held);

        device_add(scene.buffer, scene.range, 10, scene.stream);
        assert_false(barrier_was_passed(held));
        barrier_lift(held);
        finish_errand(waiter);
        assert_words_at(scene.memory, scene.size, 12);
        assert_words(scene.buffer, scene.range, 12);
    }
}

static cm_status upload_all(void *unused)
{
    (void)unused;
    return cm_buffer_prefetch(scene.buffer, cm_all(), CM_DEVICE, scene.held_stream);
}

/* An upload of many runs counts as a write of the current bytes between them too. */
BARE_TEST(a_kernel_that_is_released_during_an_upload_around_it_is_still_awaited)
{
    const size_t runs = 20;
    const cm_region between = cm_range((2 * runs - 1) * PART, PART);
    make_simulated_work_late();
    scene = (struct scene){.size = LARGE, .held_stream = new_stream(), .stream = new_stream()};
    scene.buffer = new_ones(CM_BUFFER_PAGEABLE);
    for (size_t i = 0; i < runs; i++)
        host_set(scene.buffer, cm_range(2 * i * PART, PART), 2);
    host_set(scene.buffer, cm_range(2 * runs * PART, LARGE - 2 * runs * PART), 2);
    uint8_t *seen = new_memory(CM_MEMORY_PINNED, PART);
    cm_access *reader = open_device(scene.buffer, between, CM_READ, scene.stream);

    barrier *held = new_barrier(), *slow = new_barrier();
    kernel_barrier(scene.held_stream, held, PATIENCE_MICROSECONDS);
    errand *uploader = start_errand(upload_all, NULL);
    let_it_reach_its_wait(uploader, held);
    kernel_barrier(scene.stream, slow, 100000);
    kernel_copy(scene.stream, seen, reader->data, PART);
    assert_ok(cm_release(reader));
    barrier_lift(held);
    finish_errand(uploader);

    device_set(scene.buffer, between, 3, scene.held_stream);
    assert_ok(cm_stream_synchronize(scene.held_stream));
    assert_ok(cm_stream_synchronize(scene.stream));
    assert_words_at(seen, PART, 1);
}

/* Calls `call` on another thread, which then waits for a kernel on the held stream. */
static errand *start_held(cm_status (*call)(void *), barrier *held)
{
    kernel_barrier(scene.held_stream, held, PATIENCE_MICROSECONDS);
    errand *waiter = start_errand(call, NULL);
    let_it_reach_its_wait(waiter, held);
    return waiter;
}

static void set_a_plain_scene(cm_memory_kind memory, cm_region range)
{
    make_simulated_work_late();
    scene = (struct scene){.range = range, .held_stream = new_stream()};
    scene.stream = scene.held_stream;
    scene.memory = new_memory(memory, PART);
    set_words(scene.memory, PART, 5);
}

static cm_status cancel(void *access)
{
    return cm_cancel_all(access, 1);
}

BARE_TEST(another_column_can_be_acquired_during_a_strided_read)
{
    set_a_plain_scene(CM_MEMORY_PAGEABLE, cm_rect(0, 8, 8, 64));
    scene.buffer = new_words(4 * PART, 1, CM_DEVICE);
    cm_stream own_stream = new_stream();
    assert_ok(read_range(NULL)); /* a GPU loads its kernel */
    barrier *held = new_barrier();
    errand *reader = start_held(read_range, held);
    assert_ok(
        try_acquire(scene.buffer, CM_DEVICE, cm_rect(16, 8, 8, 64), CM_READ_WRITE, own_stream));
    assert_false(barrier_was_passed(held));
    barrier_lift(held);
    finish_errand(reader);
    assert_words_at(scene.memory, 64, 1);
}

BARE_TEST(a_cancel_keeps_the_old_bytes_in_the_gap_of_another_threads_write)
{
    set_a_plain_scene(CM_MEMORY_PINNED, cm_rect(0, 16, 2, 512));
    scene.buffer = new_words(4 * PART, 1, CM_HOST);
    cm_access *gap = open_device(scene.buffer, cm_range(64, 64), CM_OVERWRITE, new_stream());
    barrier *held = new_barrier();
    errand *writer = start_held(write_range, held), *canceller = start_errand(cancel, gap);
    usleep(20000);
    barrier_lift(held);
    finish_errand(writer);
    finish_errand(canceller);
    assert_words(scene.buffer, cm_range(16, 496), 1);
    assert_words(scene.buffer, cm_range(512, 16), 5);
}

BARE_TEST(memory_that_another_thread_is_writing_cannot_be_wrapped_again)
{
    set_a_plain_scene(CM_MEMORY_PINNED, cm_range(0, 64));
    uint8_t *memory = new_memory(CM_MEMORY_PAGEABLE, PART);
    scene.buffer = new_wrap(CM_HOST, memory, PART, 0);
    barrier *held = new_barrier();
    errand *writer = start_held(write_range, held);
    cm_buffer *second = NULL;
    cm_status status = cm_buffer_wrap(CM_HOST, memory, PART, NULL, NULL, NULL, &second);
    barrier_lift(held);
    cm_buffer_decref(second);
    assert_int_equal(status, CM_ERROR_INVALID);
    finish_errand(writer);
}

static cm_status swap_both(void *unused)
{
    (void)unused;
    return cm_buffer_swap(scene.buffer, scene.partner);
}

static cm_status look_at_both(void *words)
{
    const cm_request requests[] = {{scene.buffer, CM_READ, cm_all()},
                                   {scene.partner, CM_READ, cm_all()}};
    cm_access accesses[2];
    cm_status status = cm_acquire_all(requests, 2, scene.stream, accesses);
    if (status != CM_OK)
        return status;
    for (size_t i = 0; i < 2; i++)
        kernel_copy(scene.stream, (uint32_t *)words + i, accesses[i].data, sizeof(uint32_t));
    return cm_release_all(accesses, 2);
}

static cm_status copy_second_word_to_first(void *unused)
{
    (void)unused;
    cm_status status;
    while ((status = cm_buffer_copy(scene.buffer, cm_range(0, 4), scene.partner, cm_range(4, 4),
                                    scene.stream)) == CM_ERROR_BUSY)
        usleep(100);
    return status;
}

/* In whichever order the calls go, the 7 never becomes the partner's first word. */
BARE_TEST(an_acquire_that_queues_behind_a_swap_of_its_buffers_gets_each_ones_bytes)
{
    cm_status (*const calls[])(void *) = {read_range, swap_both, copy_second_word_to_first,
                                          look_at_both};
    errand *errands[COUNT_OF(calls)];
    make_simulated_work_late();
    scene = (struct scene){.buffer = new_words(MIB, 1, CM_DEVICE),
                           .partner = new_words(MIB, 2, CM_DEVICE),
                           .range = cm_all(),
                           .stream = new_stream(),
                           .memory = new_memory(CM_MEMORY_PAGEABLE, MIB)};
    uint32_t *seen = (uint32_t *)new_memory(CM_MEMORY_PINNED, 2 * sizeof *seen);
    device_set(scene.buffer, cm_range(4, 4), 7, scene.stream);
    assert_ok(cm_buffer_wait(scene.buffer, cm_all()));
    barrier *held = new_barrier();
    kernel_barrier(scene.stream, held, PATIENCE_MICROSECONDS);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        errands[i] = start_errand(calls[i], seen);
        let_it_reach_its_wait(errands[i], held);
        usleep(20000);
    }
    barrier_lift(held);
    foreach (task, errands)
        finish_errand(*task);
    assert_ok(cm_stream_synchronize(scene.stream));
    assert_int_not_equal(seen[1], 7);
}

/* False if the access of the waiting thread has opened meanwhile. */
static bool try_to_add_behind(barrier *held)
{
    kernel_barrier(scene.held_stream, held, 200000);
    cm_access access;
    const cm_status status = cm_buffer_acquire_device(scene.buffer, scene.range, CM_READ_WRITE,
                                                      scene.held_stream, &access);
    if (status == CM_ERROR_BUSY)
        return false;
    assert_ok(status);
    kernel_add(scene.held_stream, access.data, scene.size / 4, 1);
    assert_ok(cm_release(&access));
    return true;
}

static cm_status read_with_no_write_queued(void *is_idle)
{
    cm_access access;
    cm_status status = cm_buffer_acquire_host(scene.buffer, scene.range, CM_READ, &access);
    if (status != CM_OK)
        return status;
    memcpy(scene.memory, access.data, scene.size);
    status = cm_buffer_test(scene.buffer, scene.range, is_idle);
    const cm_status released = cm_release(&access);
    return status == CM_OK ? released : status;
}

/* Each write may run only once the next is queued, so the waiting thread never finds the bytes
 * idle. */
static void acquire_while_another_thread_keeps_writing(uint32_t flags)
{
    static bool was_idle;
    barrier *barriers[100];
    make_simulated_work_late();
    set_the_scene(&(waiting_call){.flags = flags}, false);
    foreach (held, barriers)
        *held = new_barrier();
    uint32_t value = 1 + try_to_add_behind(barriers[0]);
    errand *waiter = start_errand(read_with_no_write_queued, &was_idle);
    let_it_reach_its_wait(waiter, barriers[0]);

    for (size_t round = 1; !errand_is_done(waiter); round++) {
        assert_true(round < COUNT_OF(barriers));
        const bool added = try_to_add_behind(barriers[round]);
        value += added;
        barrier_lift(barriers[round - 1]);
        if (!added)
            break;
        let_it_reach_its_wait(waiter, barriers[round]);
    }
    foreach (held, barriers)
        barrier_lift(*held);
    finish_errand(waiter);
    const uint32_t seen = *(uint32_t *)scene.memory;
    assert_in_range(seen, 2, value);
    assert_words_at(scene.memory, scene.size, seen);
    assert_true(was_idle);
    assert_words(scene.buffer, scene.range, value);
}

BARE_TEST(a_host_acquire_ends_while_another_thread_keeps_writing)
{
    acquire_while_another_thread_keeps_writing(0);
}

BARE_TEST(a_host_acquire_of_a_single_copy_ends_while_another_thread_keeps_writing)
{
    acquire_while_another_thread_keeps_writing(CM_BUFFER_SINGLE_COPY);
}
