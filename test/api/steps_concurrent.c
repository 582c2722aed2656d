/* CM_STEP_CONCURRENT: what may change places, and what may not. */
#include "steps_twins.h"

#include <sched.h>

enum {
    SEEDS = 4,
    RUNS = 12
};

static void restart_with_seed(int seed)
{
    char text[16];
    snprintf(text, sizeof text, "%d", seed);
    release_owned();
    restart_with("sim_seed", text);
}

/* A kernel in an access to one of two buffers; with no intent, in none. */
typedef struct piece {
    size_t buffer;
    cm_intent intent;
    cm_region region;
} piece;

typedef struct race {
    const piece *pieces;
    size_t count;
    cm_buffer *buffers[2];
    uint32_t *last; /* Undeclared: the first and the last piece write their numbers here. */
} race;

static cm_status run_pieces(const void *arguments, cm_stream stream)
{
    const race *run = arguments;
    for (uint32_t i = 0; i < run->count; i++) {
        const piece *next = &run->pieces[i];
        cm_access open = {0};
        if (next->intent)
            TRY(cm_buffer_acquire_device(run->buffers[next->buffer], next->region, next->intent,
                                         stream, &open));
        kernel_set(stream, run->last + (i > 0 && i < run->count - 1), 1, i);
        TRY(cm_release(&open));
    }
    return CM_OK;
}

static bool last_ever_overtakes_first(const piece *pieces, size_t count, uint64_t flags)
{
    bool overtook = false;
    for (int seed = 1; seed <= SEEDS; seed++) {
        restart_with_seed(seed);
        cm_step *step = new_step(run_pieces, NULL, flags);
        const race run = {pieces,
                          count,
                          {new_words(SIZE, 0, CM_DEVICE), new_words(SIZE, 0, CM_DEVICE)},
                          (uint32_t *)new_memory(CM_MEMORY_PINNED, 8)};
        for (int i = 0; i < RUNS; i++) {
            assert_ok(cm_step_run(step, &run, sizeof run, NULL));
            assert_ok(cm_stream_synchronize(NULL));
            overtook |= *run.last == 0;
        }
        assert_int_equal(recordings(), 1);
    }
    return overtook;
}

SUITE_TEST(work_changes_places_unless_it_conflicts)
{
    needs_sim();
    const cm_region all = cm_all(), left = cm_rect(0, 8, ROWS, PITCH),
                    right = cm_rect(8, 8, ROWS, PITCH);
    const piece outside = {0}, elsewhere = {1, CM_READ_WRITE, all};
    const struct {
        bool is_free;
        size_t count;
        piece pieces[4];
    } cases[] = {
        {true, 2, {{0, CM_READ_WRITE, all}, elsewhere}},
        {true, 2, {{0, CM_READ, all}, {0, CM_READ, all}}},
        {true, 2, {{0, CM_OVERWRITE, cm_range(0, HALF)}, {0, CM_OVERWRITE, cm_range(HALF, HALF)}}},
        {true, 2, {{0, CM_READ_WRITE, left}, {0, CM_READ_WRITE, right}}},
        {true, 3, {{0, CM_READ_WRITE, all}, elsewhere, elsewhere}},
        {false, 2, {{0, CM_OVERWRITE, all}, {0, CM_READ, all}}},
        {false, 2, {{0, CM_READ, all}, {0, CM_OVERWRITE, all}}},
        {false, 2, {{0, CM_OVERWRITE, all}, {0, CM_OVERWRITE, cm_range(SIZE - 1, 1)}}},
        {false, 2, {{0, CM_READ_WRITE, left}, {0, CM_READ, cm_rect(7, 8, ROWS, PITCH)}}},
        {false, 3, {{0, CM_READ, all}, {0, CM_READ, all}, {0, CM_READ_WRITE, left}}},
        {false, 3, {{0, CM_READ_WRITE, left}, {0, CM_READ, all}, {0, CM_READ_WRITE, right}}},
        {false, 2, {outside, elsewhere}},
        {false, 2, {elsewhere, outside}},
        {false, 3, {{0, CM_READ_WRITE, all}, elsewhere, outside}},
        {false, 3, {{0, CM_READ_WRITE, all}, outside, elsewhere}},
    };
    foreach (tried, cases) {
        note("case %td", tried - cases);
        assert_int_equal(last_ever_overtakes_first(tried->pieces, tried->count, CM_STEP_CONCURRENT),
                         tried->is_free);
    }
    assert_false(last_ever_overtakes_first(cases->pieces, cases->count, 0));
}

/* The second kernel reads `a`, which is declared only if `hidden` is set. */
static cm_status mix_and_pass(const world *w, cm_stream stream)
{
    cm_access a, b;
    TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ_WRITE, stream, &a));
    const void *source = a.data;
    mix_open(&a, w->term, stream);
    TRY(cm_release(&a));
    TRY(cm_buffer_acquire_device(w->b, cm_all(), CM_OVERWRITE, stream, &b));
    if (w->hidden)
        TRY(cm_buffer_acquire_device(w->a, cm_all(), CM_READ, stream, &a));
    kernel_copy(stream, b.data, source, SIZE);
    TRY(cm_release(&a));
    return cm_release(&b);
}

static bool is_ever_wrong(bool declares)
{
    bool is_wrong = false;
    for (int seed = 1; seed <= SEEDS; seed++) {
        restart_with_seed(seed);
        twins *pair = new_twins_with(mix_and_pass, NULL, CM_STEP_CONCURRENT);
        pair->worlds->hidden = declares;
        for (int run = 0; run < RUNS; run++) {
            uint8_t a, b;
            assert_ok(run_step(pair));
            assert_ok(cm_buffer_read(pair->worlds->a, cm_range(0, 1), &a, NULL));
            assert_ok(cm_buffer_read(pair->worlds->b, cm_range(0, 1), &b, NULL));
            is_wrong |= a != b;
        }
    }
    return is_wrong;
}

SUITE_TEST(a_missing_declaration_shows_without_a_gpu)
{
    needs_sim();
    assert_true(is_ever_wrong(false));
    assert_false(is_ever_wrong(true));
}

static cm_status mix_by_both_names(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_all(), 1, busy(stream)));
    TRY(mix(w->extra, cm_all(), 2, stream));
    return mix(w->a, cm_all(), 3, stream);
}

SUITE_TEST(buffers_that_share_memory_keep_their_work_in_order)
{
    twins *pair = new_twins_with(mix_by_both_names, NULL, CM_STEP_CONCURRENT);
    each_world (w, pair) {
        assert_ok(cm_buffer_prefetch(w->a, cm_all(), CM_DEVICE, NULL));
        w->extra = new_wrap(CM_DEVICE, pointer_of(w->a, CM_DEVICE) + HALF, HALF, 0);
    }
    assert_int_equal(run_both(pair, RUNS), 2);
    assert_ok(cm_stream_synchronize(pair->stream));
    assert_alike(pair);
}

/* So large that even a concurrent step gives the second the first one's memory. */
#define LARGE (64 * MIB)

static cm_status mix_in_a_large_temporary(cm_buffer *buffer, cm_stream stream)
{
    cm_buffer *temporary;
    TRY(cm_buffer_create(LARGE, NULL, &temporary));
    cm_status status = pass(temporary, buffer, stream);
    status = status == CM_OK ? mix(temporary, cm_range(0, SIZE), 1, busy(stream)) : status;
    status = status == CM_OK ? pass(buffer, temporary, stream) : status;
    cm_buffer_decref(temporary);
    return status;
}

static cm_status two_large_temporaries(const world *w, cm_stream stream)
{
    TRY(mix_in_a_large_temporary(w->a, stream));
    return mix_in_a_large_temporary(w->b, stream);
}

SUITE_TEST(reusing_a_temporarys_memory_keeps_work_in_order)
{
    twins *pair = new_twins_with(two_large_temporaries, NULL, CM_STEP_CONCURRENT);
    const uint64_t before = cm_count(NULL, CM_COUNT_DEVICE_BYTES);
    assert_int_equal(run_both(pair, RUNS), 2);
    assert_alike(pair);
    assert_true(cm_count(NULL, CM_COUNT_DEVICE_BYTES) - before < 2 * LARGE);
}

typedef struct gates {
    cm_buffer *buffers[2];
    volatile uint32_t *words; /* For each gate: opened, passed. */
} gates;

static cm_status two_gated_kernels(const void *arguments, cm_stream stream)
{
    const gates *both = arguments;
    for (size_t i = 0; i < 2; i++) {
        cm_access open;
        TRY(cm_buffer_acquire_device(both->buffers[i], cm_all(), CM_READ_WRITE, stream, &open));
        kernel_gate(stream, both->words + 2 * i, 2000000);
        TRY(cm_release(&open));
    }
    return CM_OK;
}

BARE_TEST(a_gpu_runs_independent_kernels_at_once)
{
    needs_gpu();
    cm_step *step = new_step(two_gated_kernels, NULL, CM_STEP_CONCURRENT);
    cm_stream stream = new_stream();
    volatile uint32_t *words = (uint32_t *)new_memory(CM_MEMORY_PINNED, 16);
    const gates both = {{new_words(SIZE, 0, CM_DEVICE), new_words(SIZE, 0, CM_DEVICE)}, words};
    for (size_t run = 0; run < 4; run++) {
        volatile uint32_t *held = words + 2 * (run % 2), *opened = words + 2 * (1 - run % 2);
        note("run %zu", run);
        held[0] = run < 2;
        opened[0] = 1;
        held[1] = opened[1] = 0;
        assert_ok(cm_step_run(step, &both, sizeof both, stream));
        while (!opened[1] && !held[1])
            sched_yield();
        assert_true(run < 2 || !held[1]);
        held[0] = 1;
        assert_ok(cm_stream_synchronize(stream));
    }
}
