/* What a recording can hold. */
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

static cm_status swap_back(const world *w, cm_stream stream)
{
    TRY(swapping_work(w, stream));
    return swapping_work(w, stream);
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

static cm_status questions(const world *w, cm_stream stream)
{
    TRY(cm_buffer_swap(w->a, w->b));
    const size_t sum = cm_buffer_size(w->a) / 7 + cm_buffer_capacity(w->b) / 9 +
                       strlen(cm_buffer_name(w->a)) + (size_t)cm_buffer_device(w->a) +
                       cm_buffer_is_single_copy(w->a);
    return mix(w->c, cm_range(0, sum), w->term, stream);
}

static cm_status references(const world *w, cm_stream stream)
{
    cm_buffer *held = cm_buffer_incref(w->a);
    const cm_status status = mix(held, cm_all(), w->term, stream);
    cm_buffer_decref(held);
    return status;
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

static cm_status swapped_temporaries(const world *w, cm_stream stream)
{
    world own = *w;
    own.a = own.b = NULL;
    cm_status status = cm_buffer_create(SIZE, NULL, &own.a);
    status = status == CM_OK ? cm_buffer_create(SIZE, NULL, &own.b) : status;
    status = status == CM_OK ? pass(own.a, w->a, stream) : status;
    status = status == CM_OK ? swapping_work(&own, stream) : status;
    cm_buffer_decref(own.b);
    status = status == CM_OK ? temporary_work(w, stream) : status;
    status = status == CM_OK ? pass(w->b, own.a, stream) : status;
    cm_buffer_decref(own.a);
    return status;
}

static cm_status selects(const world *w, cm_stream stream)
{
    const cm_column columns[] = {{w->a, PITCH}, {w->b, PITCH}};
    TRY(mix(w->a, cm_range(0, 100), w->term, stream));
    TRY(cm_columns_select(columns, 2, listed(w, ROWS), stream));
    return pass(w->c, w->a, stream);
}

static work_fn *const recordable[] = {plain_work,      swapping_work,      fills,
                                      copies,          overlapping_copies, gathers_and_scatters,
                                      batch,           long_batch,         plan_twice_around_a_swap,
                                      prefetches,      swap_back,          swap_under_an_access,
                                      nested_accesses, questions,          references,
                                      empty_regions,   temporaries,        swapped_temporaries,
                                      selects};

static void shuffle_list(const world *w, int32_t shift)
{
    cm_access *open = open_host(w->extra, cm_all(), CM_OVERWRITE);
    for (int32_t i = 0; i < ROWS; i++)
        ((int32_t *)open->data)[i] = (5 * i + shift) % ROWS;
    drop(open);
}

static twins *new_equipped_twins(work_fn *work, uint64_t step_flags, uint32_t buffer_flags)
{
    twins *pair = new_twins_with(work, "recordable step", step_flags);
    renew_buffers(pair, buffer_flags);
    each_world (w, pair) {
        cm_copy list[COPIES];
        w->extra = new_buffer(ROWS * sizeof(int32_t));
        shuffle_list(w, 1);
        list_copies(w, list);
        w->plan = new_plan(list, COPIES);
    }
    return pair;
}

static void stir(twins *pair, int round)
{
    const uint8_t *noise = new_noise(SIZE + PLACEMENTS);
    each_world (w, pair) {
        place(w->a, noise, round % PLACEMENTS);
        host_set(w->b, cm_range(400, 40), (uint32_t)round);
        host_set(w->c, cm_range(0, 40), (uint32_t)round);
        shuffle_list(w, round);
    }
}

static void assert_host_sees_the_twin(const twins *pair)
{
    const world *stepped = &pair->worlds[0], *called = &pair->worlds[1];
    cm_buffer *const pairs[][2] = {
        {stepped->a, called->a}, {stepped->b, called->b}, {stepped->c, called->c}};
    foreach (both, pairs) {
        cm_access *expected = open_host((*both)[1], cm_all(), CM_READ);
        assert_holds((*both)[0], expected->data);
        drop(expected);
    }
}

static void replay_each_body(uint64_t step_flags, uint32_t buffer_flags)
{
    foreach (work, recordable) {
        note("body %td", work - recordable);
        twins *pair = new_equipped_twins(*work, step_flags, buffer_flags);
        settle(pair);
        assert_alike(pair);
        for (int round = 0; round < PLACEMENTS; round++) {
            stir(pair, round);
            assert_int_equal(run_both(pair, 1), 0);
            assert_host_sees_the_twin(pair);
        }
        release_owned();
    }
}

SUITE_TEST(each_kind_of_work_is_replayed)
{
    replay_each_body(0, 0);
}

SUITE_TEST(each_kind_of_work_is_replayed_concurrently)
{
    replay_each_body(CM_STEP_CONCURRENT, 0);
}

SUITE_TEST(each_kind_of_work_is_replayed_on_single_copies)
{
    replay_each_body(0, CM_BUFFER_SINGLE_COPY);
}

SUITE_TEST(each_kind_of_work_is_right_on_lazy_and_pageable_buffers)
{
    foreach (work, recordable) {
        note("body %td", work - recordable);
        twins *pair = new_equipped_twins(*work, 0, CM_BUFFER_LAZY_DEVICE | CM_BUFFER_PAGEABLE);
        for (int round = 0; round < 7; round++) {
            run_both(pair, 1);
            assert_alike(pair);
            stir(pair, round);
        }
        release_owned();
    }
}

BARE_TEST(checking_mode_finds_no_fault_with_any_kind_of_work)
{
    restart_with("check", "1");
    foreach (work, recordable) {
        note("body %td", work - recordable);
        twins *pair =
            new_equipped_twins(*work, (work - recordable) % 2 ? CM_STEP_CONCURRENT : 0, 0);
        for (int round = 0; round < 6; round++) {
            assert_true(run_both(pair, 1) == 2 || round < 3); /* a swap waits for its key */
            assert_alike(pair);
            stir(pair, round);
        }
        release_owned();
    }
    assert_int_equal(replays(), 0);
}

static cm_status all_kinds(const world *w, cm_stream stream)
{
    foreach (work, recordable)
        TRY((*work)(w, stream));
    return CM_OK;
}

SUITE_TEST(all_kinds_of_work_fit_in_one_concurrent_step)
{
    twins *pair = new_equipped_twins(all_kinds, CM_STEP_CONCURRENT, 0);
    settle(pair);
    for (int round = 0; round < 8; round++) {
        stir(pair, round);
        assert_int_equal(run_both(pair, 1), 0);
        assert_alike(pair);
    }
}

static cm_status use_view(const world *w, cm_stream stream)
{
    TRY(mix(w->extra, cm_range(4, 100), w->term, stream));
    TRY(swapping_work(w, stream));
    return cm_buffer_copy(w->c, cm_range(0, 400), w->extra, cm_all(), stream);
}

SUITE_TEST(a_view_follows_its_parent_and_a_new_view_is_noticed)
{
    twins *pair = new_twins(use_view);
    for (size_t offset = 8; offset < 32; offset += 8) {
        each_world (w, pair)
            w->extra = new_view(w->a, cm_range(offset, 400));
        settle(pair);
        assert_alike(pair);
        each_world (w, pair)
            drop(w->extra);
    }
}

static cm_status ask_the_size(const world *w, cm_stream stream)
{
    return mix(w->a, cm_range(0, cm_buffer_size(w->b) / 2), w->term, stream);
}

SUITE_TEST(a_buffer_whose_size_is_only_asked_for_counts_too)
{
    twins *pair = new_twins(ask_the_size);
    settle(pair);
    each_world (w, pair)
        assert_ok(cm_buffer_resize(w->b, 100, NULL));
    assert_int_equal(run_both(pair, 4), 2);
    assert_alike(pair);
}

static cm_status only_prefetch(const world *w, cm_stream stream)
{
    TRY(cm_buffer_prefetch(w->a, cm_all(), CM_DEVICE, stream));
    return cm_buffer_prefetch(w->b, cm_all(), CM_HOST, stream);
}

SUITE_TEST(a_prefetch_that_found_nothing_stale_is_recorded_all_the_same)
{
    twins *pair = new_twins(only_prefetch);
    const world *w = pair->worlds;
    const uint8_t *noise = new_noise(SIZE + PLACEMENTS);
    settle(pair);
    for (placement where = 0; where < PLACEMENTS; where++) {
        note("placement %d", where);
        place(w->a, noise + where, where);
        place(w->b, noise + where, where);
        assert_int_equal(run_both(pair, 1), 0);
        forget_traffic(w->a);
        forget_traffic(w->b);
        assert_ok(try_acquire(w->a, CM_DEVICE, cm_all(), CM_READ, NULL));
        assert_ok(try_acquire(w->b, CM_HOST, cm_all(), CM_READ, NULL));
        assert_moved(w->a, 0, 0);
        assert_moved(w->b, 0, 0);
        assert_holds(w->a, noise + where);
        assert_holds(w->b, noise + where);
    }
}

static cm_status download_and_swap(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_all(), w->term, stream));
    TRY(cm_buffer_prefetch(w->a, cm_all(), CM_HOST, stream));
    return cm_buffer_swap(w->a, w->extra);
}

static cm_status download_extra(const world *w, cm_stream stream)
{
    TRY(cm_buffer_prefetch(w->extra, cm_all(), CM_HOST, stream));
    return plain_work(w, stream);
}

static cm_status prefetch_nothing(const world *w, cm_stream stream)
{
    TRY(cm_buffer_prefetch(w->extra, cm_range(0, 0), CM_DEVICE, stream));
    TRY(cm_buffer_prefetch(w->extra, cm_range(0, 0), CM_HOST, stream));
    return plain_work(w, stream);
}

static cm_status ask_for_the_shadow(const world *w, cm_stream stream)
{
    return mix(w->a, cm_all(), cm_buffer_has_side(w->extra, CM_HOST), stream);
}

/* Bodies may exit on a failure, so they must not see one that only a recording would meet. */
BARE_TEST(a_side_that_is_missing_or_pageable_fails_no_call_of_the_body)
{
    const struct {
        work_fn *work;
        size_t size;
        uint32_t flags;
        bool must_replay;
    } cases[] = {
        {download_and_swap, SIZE, 0, true},
        {download_and_swap, SIZE, CM_BUFFER_LAZY_DEVICE, true},
        {download_and_swap, SIZE, CM_BUFFER_PAGEABLE, false},
        {download_extra, 0, 0, true},
        {prefetch_nothing, SIZE, 0, false},
        {prefetch_nothing, SIZE, CM_BUFFER_LAZY_DEVICE, false},
        {ask_for_the_shadow, SIZE, CM_BUFFER_LAZY_DEVICE | CM_BUFFER_PAGEABLE, true},
    };
    for (int checks = 0; checks < 2; checks++)
        foreach (tried, cases) {
            note("checks %d, case %td", checks, tried - cases);
            restart_with("check", checks ? "1" : "0");
            twins *pair = new_twins(tried->work);
            each_world (w, pair) {
                w->extra = new_buffer_with(tried->size, tried->flags);
                assert_ok(cm_buffer_fill(w->extra, cm_all(), "x", 1, NULL));
            }
            run_both(pair, 6);
            assert_true(run_both(pair, 2) == 0 || checks || !tried->must_replay);
            assert_int_equal(pair->failures, 0);
            assert_alike(pair);
            release_owned();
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

/* Returns how often the step has called its body. */
static size_t compare_traffic(void)
{
    twins *pair = new_twins(move_bytes);
    const world *stepped = &pair->worlds[0], *called = &pair->worlds[1];
    each_world (w, pair) {
        assert_ok(cm_buffer_prefetch(w->b, cm_all(), CM_DEVICE, NULL));
        assert_ok(cm_buffer_prefetch(w->c, cm_all(), CM_DEVICE, NULL));
    }
    for (int run = 0; run < 8; run++) {
        uint64_t totals[CM_COUNT_DEVICE_COPY_BYTES + 1];
        note("run %d", run);
        each_world (w, pair)
            host_set(w->a, cm_range(40, 400), 1);
        for (cm_counter i = 0; i < COUNT_OF(totals); i++)
            totals[i] = cm_count(NULL, i);
        assert_ok(run_step(pair));
        for (cm_counter i = 0; i < COUNT_OF(totals); i++)
            totals[i] = 2 * cm_count(NULL, i) - totals[i];
        assert_ok(call_twin(pair));
        for (cm_counter i = 0; i < COUNT_OF(totals); i++) {
            assert_int_equal(cm_count(NULL, i), totals[i]);
            assert_int_equal(cm_count(stepped->a, i), cm_count(called->a, i));
            assert_int_equal(cm_count(stepped->b, i), cm_count(called->b, i));
            assert_int_equal(cm_count(stepped->c, i), cm_count(called->c, i));
        }
    }
    return pair->calls;
}

SUITE_TEST(a_run_counts_the_traffic_that_the_body_would)
{
    assert_int_equal(compare_traffic(), 4);
}

BARE_TEST(a_rehearsal_counts_no_traffic)
{
    restart_with("check", "1");
    assert_true(compare_traffic() > 8);
}

SUITE_TEST(replays_count_the_indices_that_they_skip)
{
    twins *pair = new_equipped_twins(gathers_and_scatters, 0, 0);
    settle(pair);
    each_world (w, pair)
        host_set(w->extra, cm_range(0, 4), ROWS);
    assert_int_equal(run_both(pair, 3), 0);
    assert_alike(pair);
    assert_int_equal(cm_count(pair->worlds->a, CM_COUNT_SKIPPED_INDICES), 6);
}

static uint64_t device_bytes(void)
{
    return cm_count(NULL, CM_COUNT_DEVICE_BYTES) + cm_count(NULL, CM_COUNT_CACHED_DEVICE_BYTES);
}

static twins *new_twins_with_large_temporaries(size_t size)
{
    twins *pair = new_twins(temporary_work);
    each_world (w, pair) {
        drop(w->a);
        w->a = new_words(size, 1, CM_DEVICE);
    }
    return pair;
}

SUITE_TEST(recordings_share_their_temporaries_and_a_trim_frees_them)
{
    const size_t size = 256 * KIB;
    twins *pair = new_twins_with_large_temporaries(size);
    assert_ok(cm_trim());
    const uint64_t before = device_bytes();
    for (uint64_t term = 0; term < 6; term++) {
        set_term(pair, term);
        assert_int_equal(run_both(pair, 3), 2);
    }
    assert_in_range(device_bytes() - before, size, 2 * size);
    assert_ok(cm_trim());
    assert_int_equal(device_bytes(), before);
    settle(pair);
    assert_alike(pair);
}

SUITE_TEST(temporaries_are_given_up_when_memory_is_short)
{
    needs_sim();
    const size_t size = 256 * KIB;
    restart_with("sim_memory", "900KiB");
    twins *pair = new_twins_with_large_temporaries(size);
    for (int run = 0; run < 3; run++)
        assert_ok(run_step(pair));
    assert_int_equal(pair->calls, 2);

    cm_buffer *hog = new_words(size, 3, CM_DEVICE);
    assert_status(CM_ERROR_DEVICE_MEMORY, run_step(pair));
    assert_words(hog, cm_all(), 3);
    drop(hog);
    for (int run = 0; run < 3; run++)
        assert_ok(call_twin(pair));
    run_both(pair, 3);
    assert_alike(pair);
}

/* One temporary at a time, and each `hidden` times 32 KiB larger than the last. */
static cm_status use_temporaries_in_turn(const world *w, cm_stream stream)
{
    cm_status status = CM_OK;
    for (size_t i = 0; i < 3 && status == CM_OK; i++) {
        cm_buffer *temporary = NULL;
        status = cm_buffer_create(256 * KIB + i * w->hidden * 32 * KIB, NULL, &temporary);
        status = status == CM_OK ? pass(temporary, w->a, stream) : status;
        status = status == CM_OK ? mix(temporary, cm_range(0, SIZE), i, stream) : status;
        status = status == CM_OK ? pass(w->a, temporary, stream) : status;
        cm_buffer_decref(temporary);
    }
    return status;
}

BARE_TEST(temporaries_that_fit_in_turn_do_not_fail_for_being_recorded)
{
    for (int way = 0; way < 16; way++) {
        const bool grows = way & 1, is_concurrent = way & 2, has_budget = way & 4, checks = way & 8;
        if (on_gpu() && !has_budget)
            continue;
        note("way %d", way);
        restart_with("check", checks ? "1" : "0", "device_budget", has_budget ? "500KiB" : "off",
                     "sim_memory", has_budget ? "1G" : "500KiB");
        twins *pair =
            new_twins_with(use_temporaries_in_turn, NULL, is_concurrent ? CM_STEP_CONCURRENT : 0);
        each_world (w, pair)
            w->hidden = grows;
        run_both(pair, 6);
        assert_int_equal(pair->failures, 0);
        assert_alike(pair);
        for (int run = 0; run < 4; run++)
            assert_ok(run_step(pair));
        const size_t calls = pair->calls;
        assert_ok(run_step(pair));
        assert_true(pair->calls == calls || grows || checks);
        release_owned();
    }
}

static cm_status shift_more_and_more(const world *w, cm_stream stream)
{
    for (size_t size = 200 * KIB; size <= 250 * KIB; size += 50 * KIB)
        TRY(cm_buffer_copy(w->a, cm_range(1, size), w->a, cm_range(0, size), stream));
    return CM_OK;
}

SUITE_TEST(copies_whose_temporaries_fit_in_turn_do_not_fail_for_being_recorded)
{
    needs_sim();
    restart_with("sim_memory", "900KiB");
    twins *pair = new_twins_with(shift_more_and_more, "shifting step", 0);
    const uint8_t *noise = new_noise(256 * KIB);
    each_world (w, pair) {
        w->a = new_buffer(256 * KIB);
        place(w->a, noise, ON_DEVICE);
    }
    assert_true(run_both(pair, 4) >= 4);
    assert_int_equal(pair->failures, 0);
    assert_alike(pair);
    assert_reported(pair->name, "lack of memory");
}

static cm_status shift_and_go_on(const world *w, cm_stream stream)
{
    TRY(shift_more_and_more(w, stream));
    TRY(use_temporaries_in_turn(w, stream));
    TRY(mix(w->extra, cm_all(), w->term, stream));
    return cm_buffer_copy(w->b, cm_all(), w->extra, cm_range(0, SIZE), stream);
}

/* Temporaries, saved bytes and buffers that these have spilled may each be what is missing. */
BARE_TEST(no_call_fails_after_a_recording_or_a_rehearsal_has_run_out_of_memory)
{
    needs_sim();
    for (int way = 0; way < 32; way++) {
        const bool checks = way & 1, has_budget = way & 2, is_on_legacy = way & 4;
        char size[32];
        snprintf(size, sizeof size, "%dKiB", (has_budget ? 900 : 1500) + way / 8 * 150);
        note("way %d", way);
        restart_with("check", checks ? "1" : "0", "device_budget", has_budget ? size : "off",
                     "sim_memory", has_budget ? "1G" : size);
        twins *pair = new_twins(shift_and_go_on);
        pair->stream = is_on_legacy ? NULL : pair->stream;
        each_world (w, pair) {
            w->a = new_words(256 * KIB, 1, CM_DEVICE);
            w->extra = new_words(256 * KIB, 2, CM_DEVICE);
            w->hidden = 1;
        }
        for (int run = 0; run < 5; run++)
            assert_ok(run_step(pair));
        for (int run = 0; run < 5; run++)
            assert_ok(call_twin(pair));
        assert_int_equal(pair->failures, 0);
        assert_alike(pair);
        release_owned();
    }
}
