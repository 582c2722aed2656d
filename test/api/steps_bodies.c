/* Each kind of the library's work gives in a step what it gives outside one. */
#include "steps_twins.h"

static const uint32_t pattern = 0x04030201;

static cm_status fills(const world *w, cm_stream stream)
{
    TRY(cm_buffer_fill(w->a, cm_range(8, 800), "x", 1, stream));
    TRY(mix(w->a, cm_all(), w->term, stream));
    TRY(cm_buffer_fill(w->b, cm_all(), &pattern, sizeof pattern, stream));
    return cm_buffer_fill(w->c, cm_rect(5, 9, ROWS, PITCH), "abc", 3, stream);
}

static cm_status copies(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_all(), w->term, stream));
    TRY(cm_buffer_copy(w->b, cm_range(3, 1000), w->a, cm_range(HALF, 1000), stream));
    return cm_buffer_copy(w->c, cm_rect(4, 16, ROWS, PITCH), w->b, cm_range(0, 1024), stream);
}

static cm_status overlapping_copies(const world *w, cm_stream stream)
{
    TRY(cm_buffer_copy(w->a, cm_range(1, 3000), w->a, cm_range(0, 3000), stream));
    TRY(cm_buffer_copy(w->b, cm_range(0, 3000), w->b, cm_range(7, 3000), stream));
    return cm_buffer_copy(w->c, cm_rect(4, 16, ROWS, PITCH), w->c, cm_range(0, 1024), stream);
}

static cm_region listed(const world *w, size_t count)
{
    return cm_indexed_by(w->extra, sizeof(int32_t), count, PITCH);
}

static cm_status gathers_and_scatters(const world *w, cm_stream stream)
{
    TRY(cm_buffer_copy(w->b, cm_all(), w->a, listed(w, ROWS), stream));
    TRY(cm_buffer_copy(w->a, listed(w, ROWS / 2), w->c, cm_range(0, HALF), stream));
    return cm_buffer_fill(w->c, listed(w, 3), "x", 1, stream);
}

enum {
    COPIES = 4
};

static void list_copies(const world *w, cm_copy *list)
{
    list[0] = (cm_copy){w->a, cm_range(0, 512), w->b, .source_region = cm_rect(0, 8, ROWS, PITCH)};
    list[1] =
        (cm_copy){w->b, cm_rect(4, 8, ROWS, PITCH), w->a, .source_region = cm_range(256, 512)};
    list[2] = (cm_copy){w->c,           cm_range(0, HALF),     w->a, cm_range(HALF, HALF),
                        CM_COMBINE_SUM, .type = CM_TYPE_UINT32};
    list[3] = (cm_copy){w->c, cm_range(HALF, HALF), w->b, .source_region = listed(w, ROWS / 2)};
}

static cm_status batch(const world *w, cm_stream stream)
{
    cm_copy list[COPIES];
    list_copies(w, list);
    return cm_copy_all(list, COPIES, stream);
}

/* Its table is too long for a kernel's parameters. */
static cm_status long_batch(const world *w, cm_stream stream)
{
    cm_copy list[SIZE / 16];
    for (size_t i = 0; i < COUNT_OF(list); i++)
        list[i] = (cm_copy){w->b, cm_range(16 * i, 1 + i % 16), w->a,
                            .source_region = cm_range(SIZE - 16 * (i + 1), 1 + i % 16)};
    TRY(mix(w->a, cm_all(), w->term, stream));
    return cm_copy_all(list, COUNT_OF(list), stream);
}

static cm_status plan_twice_around_a_swap(const world *w, cm_stream stream)
{
    TRY(cm_plan_run(w->plan, stream));
    TRY(cm_buffer_swap(w->a, w->b));
    return cm_plan_run(w->plan, stream);
}

static cm_status prefetches(const world *w, cm_stream stream)
{
    TRY(cm_buffer_prefetch(w->a, cm_all(), CM_DEVICE, stream));
    TRY(plain_work(w, stream));
    TRY(cm_buffer_prefetch(w->b, cm_all(), CM_HOST, stream));
    TRY(cm_buffer_prefetch(w->c, cm_range(0, HALF), CM_HOST, stream));
    return mix(w->b, cm_range(100, 100), w->term, stream);
}

static cm_status swap_under_an_access(const world *w, cm_stream stream)
{
    cm_access open;
    TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ_WRITE, stream, &open));
    const cm_status status = cm_buffer_swap(w->a, w->b);
    mix_open(&open, w->term, stream);
    TRY(cm_release(&open));
    return status;
}

static cm_status nested_accesses(const world *w, cm_stream stream)
{
    cm_access outer;
    TRY(cm_buffer_acquire_device(w->c, cm_all(), CM_READ_WRITE, stream, &outer));
    mix_open(&outer, 4, stream);
    const cm_status status = plain_work(w, stream);
    mix_open(&outer, 5, stream);
    TRY(cm_release(&outer));
    return status;
}

static cm_status host_work(const world *w, cm_stream stream)
{
    uint8_t byte;
    cm_access open;
    TRY(plain_work(w, stream));
    TRY(cm_buffer_read(w->b, cm_range(0, 1), &byte, stream));
    TRY(mix(w->a, cm_all(), byte, stream));
    TRY(cm_buffer_acquire_host(w->a, cm_all(), CM_READ_WRITE, &open));
    ((uint8_t *)open.data)[byte]++;
    TRY(cm_release(&open));
    return pass(w->c, w->a, stream);
}

static cm_status another_stream(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_all(), w->term, stream));
    TRY(plain_work(w, w->other));
    return swapping_work(w, stream);
}

static cm_status resizes(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_all(), w->term, stream));
    TRY(cm_buffer_resize(w->a, (size_t)3 * SIZE, stream));
    TRY(cm_buffer_copy(w->a, cm_range(HALF, SIZE), w->b, cm_all(), stream));
    TRY(cm_buffer_resize(w->a, SIZE, stream));
    return cm_buffer_shrink_to_fit(w->a, stream);
}

static cm_status empty_regions(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_range(8, 0), w->term, stream));
    TRY(cm_buffer_fill(w->b, cm_range(0, 0), "x", 1, stream));
    TRY(cm_copy_all(NULL, 0, stream));
    return plain_work(w, stream);
}

static cm_status temporaries(const world *w, cm_stream stream)
{
    TRY(temporary_work(w, stream));
    TRY(plain_work(w, stream));
    return temporary_work(w, stream);
}

static cm_status selects(const world *w, cm_stream stream)
{
    const cm_column columns[] = {{w->a, PITCH}, {w->b, PITCH}};
    TRY(mix(w->a, cm_range(0, 100), w->term, stream));
    TRY(cm_columns_select(columns, 2, listed(w, ROWS), stream));
    return pass(w->c, w->a, stream);
}

static work_fn *const kinds[] = {plain_work,    swapping_work,        fills,
                                 copies,        overlapping_copies,   gathers_and_scatters,
                                 batch,         long_batch,           plan_twice_around_a_swap,
                                 prefetches,    swap_under_an_access, nested_accesses,
                                 host_work,     another_stream,       resizes,
                                 empty_regions, temporaries,          selects};

static cm_status all_kinds(const world *w, cm_stream stream)
{
    foreach (work, kinds)
        TRY((*work)(w, stream));
    return CM_OK;
}

static void shuffle_list(const world *w, int32_t shift)
{
    cm_access *open = open_host(w->extra, cm_all(), CM_OVERWRITE);
    for (int32_t i = 0; i < ROWS; i++)
        ((int32_t *)open->data)[i] = (5 * i + shift) % ROWS;
    drop(open);
}

static void stir(twins *pair, int round)
{
    const uint8_t *noise = new_noise(SIZE);
    each_world (w, pair) {
        place(w->a, noise, round % PLACEMENTS);
        host_set(w->b, cm_range(400, 40), (uint32_t)round);
        shuffle_list(w, round);
        w->term++;
    }
}

/* Some runs repeat the last one exactly, and others find new values in new places. */
static void compare(work_fn *work, uint64_t flags, uint32_t buffer_flags)
{
    twins *pair = new_twins_with(work, NULL, flags);
    renew_buffers(pair, buffer_flags);
    each_world (w, pair) {
        cm_copy list[COPIES];
        w->extra = new_buffer(ROWS * sizeof(int32_t));
        shuffle_list(w, 1);
        list_copies(w, list);
        w->plan = new_plan(list, COPIES);
    }
    run_both(pair, 4);
    for (int round = 0; round < PLACEMENTS; round++) {
        assert_alike(pair);
        stir(pair, round);
        run_both(pair, 1);
    }
    assert_alike(pair);
    release_owned();
}

STEP_TEST(each_kind_of_work_alone, EVERY_PROMISE)
{
    foreach (work, kinds) {
        note("flags %d, body %td", (int)flags, work - kinds);
        compare(*work, flags, 0);
    }
}

STEP_TEST(all_kinds_of_work_on_each_kind_of_buffer, EVERY_PROMISE)
{
    compare(all_kinds, flags, 0);
    compare(all_kinds, flags, CM_BUFFER_SINGLE_COPY);
    compare(all_kinds, flags, CM_BUFFER_LAZY_DEVICE | CM_BUFFER_PAGEABLE);
}

BARE_TEST(all_kinds_of_work_in_checking_mode_and_with_steps_off)
{
    foreach (flags, step_flags) {
        restart_with("check", "1", "steps", "on");
        compare(all_kinds, *flags, 0);
        restart_with("check", "0", "steps", "off");
        compare(all_kinds, *flags, 0);
    }
}

static cm_status move_bytes(const world *w, cm_stream stream)
{
    TRY(copies(w, stream));
    TRY(temporary_work(w, stream));
    TRY(cm_buffer_swap(w->a, w->b));
    TRY(mix(w->c, cm_all(), w->term, stream));
    return cm_buffer_prefetch(w->c, cm_range(0, HALF), CM_HOST, stream);
}

STEP_TEST(a_run_counts_the_traffic_that_the_body_would, EVERY_PROMISE)
{
    twins *pair = new_twins_with(move_bytes, NULL, flags);
    const world *stepped = &pair->worlds[0], *called = &pair->worlds[1];
    for (int run = 0; run < 8; run++) {
        each_world (w, pair)
            host_set(w->a, cm_range(40, 400), 1);
        run_both(pair, 1);
        for (cm_counter i = 0; i <= CM_COUNT_DEVICE_COPY_BYTES; i++) {
            assert_int_equal(cm_count(stepped->a, i), cm_count(called->a, i));
            assert_int_equal(cm_count(stepped->b, i), cm_count(called->b, i));
            assert_int_equal(cm_count(stepped->c, i), cm_count(called->c, i));
        }
    }
}
