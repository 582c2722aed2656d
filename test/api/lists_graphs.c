/* Lists become graphs, which are replayed and patched. On a GPU timing may cut a list anywhere, so
 * the counters are mostly asked on the simulated device. */
#include "steps_twins.h"

enum {
    WARM_RUNS = 24,
    RUNS = 6
};

static uint64_t built(void)
{
    return cm_count(NULL, CM_COUNT_STEP_RECORDINGS);
}

static void run_with_new_terms(twins *pair, size_t runs)
{
    for (size_t run = 0; run < runs; run++) {
        each_world (w, pair)
            w->term++;
        run_both(pair, 1);
    }
}

/* Once warm, each run launches a graph and none builds one. */
static void assert_settles(twins *pair)
{
    run_with_new_terms(pair, WARM_RUNS);
    const uint64_t built_before = built(), replays_before = count_replays();
    run_with_new_terms(pair, RUNS);
    assert_alike(pair);
    if (on_gpu())
        return;
    assert_int_equal(built(), built_before);
    assert_int_equal(count_replays(), replays_before + RUNS);
}

static cm_status library_work(const world *w, cm_stream stream)
{
    const uint32_t term = (uint32_t)w->term;
    const cm_copy sum = {w->c, cm_all(), w->b, cm_all(), CM_COMBINE_SUM, .type = CM_TYPE_UINT32};
    TRY(cm_buffer_fill(w->a, cm_range(0, HALF), &term, sizeof term, stream));
    TRY(cm_buffer_write(w->a, cm_range(HALF, sizeof term), &term, stream));
    TRY(cm_buffer_copy(w->b, cm_all(), w->a, cm_all(), stream));
    return cm_copy_all(&sum, 1, stream);
}

/* Too few for the list to be cut. */
static cm_status three_fills(const world *w, cm_stream stream)
{
    const uint32_t term = (uint32_t)w->term;
    TRY(cm_buffer_fill(w->a, cm_all(), &term, sizeof term, stream));
    TRY(cm_buffer_fill(w->b, cm_all(), &term, sizeof term, stream));
    return cm_buffer_fill(w->c, cm_all(), &term, sizeof term, stream);
}

STEP_TEST(a_list_is_launched_plainly_once_and_then_as_one_graph, EVERY_PROMISE)
{
    needs_sim();
    twins *pair = new_twins_with(flags ? plain_work : three_fills, NULL, flags);
    each_world (w, pair)
        assert_ok(w->work(w, pair->stream));
    const uint64_t built_before = built(), replays_before = count_replays();
    for (uint64_t run = 0; run < RUNS; run++) {
        assert_ok(cm_stream_synchronize(pair->stream));
        const uint64_t launches = cm_count(NULL, CM_COUNT_LAUNCHES);
        assert_ok(run_step(pair));
        assert_int_equal(cm_count(NULL, CM_COUNT_LAUNCHES) - launches, run ? 1 : 3);
        assert_int_equal(built() - built_before, run > 0);
        assert_int_equal(count_replays() - replays_before, run);
        assert_ok(call_twin(pair));
    }
    assert_alike(pair);
}

BARE_TEST(a_gpu_replays_most_runs)
{
    needs_gpu();
    foreach (flags, step_flags) {
        twins *pair = new_twins_with(*flags ? swapping_work : library_work, NULL, *flags);
        const uint64_t built_before = built(), replays_before = count_replays();
        run_with_new_terms(pair, 400);
        assert_alike(pair);
        assert_in_range(count_replays() - replays_before, 200, 400);
        assert_in_range(built() - built_before, 1, 40);
    }
}

STEP_TEST(the_librarys_values_are_patched, EVERY_PROMISE)
{
    assert_settles(new_twins_with(library_work, NULL, flags));
}

static cm_status changing_grids(const world *w, cm_stream stream)
{
    cm_buffer *view;
    TRY(plain_work(w, stream));
    TRY(cm_buffer_view(w->a, cm_range(0, 4 + w->term * 1028 % (SIZE - 4)), &view));
    const cm_status status = launch_blend(view, w->c, 3, stream);
    cm_buffer_decref(view);
    return status;
}

/* Some runs have the two in conflict, and others not. */
static cm_status moving_regions(const world *w, cm_stream stream)
{
    TRY(mix(w->a, cm_range(w->term % 4 * 512, 1024), w->term, stream));
    TRY(mix(w->a, cm_range(0, 1024), w->term + 1, stream));
    return launch_blend(w->b, w->a, 3, stream);
}

static cm_status rotation(const world *w, cm_stream stream)
{
    TRY(swapping_work(w, stream));
    return cm_buffer_swap(w->b, w->c);
}

static cm_status alternating(const world *w, cm_stream stream)
{
    TRY(plain_work(w, stream));
    return w->term % 2 ? launch_blend(w->a, w->c, 3, stream) : CM_OK;
}

static cm_status host_values(const world *w, cm_stream stream)
{
    cm_access open;
    TRY(cm_buffer_acquire_host(w->a, cm_range(0, 8), CM_OVERWRITE, &open));
    memcpy(open.data, &w->term, 8);
    TRY(cm_release(&open));
    TRY(plain_work(w, stream));
    return launch_blend(w->c, w->b, 3, stream);
}

static cm_status resizing(const world *w, cm_stream stream)
{
    TRY(cm_buffer_resize(w->c, SIZE - w->term % 3 * 1024, stream));
    TRY(plain_work(w, stream));
    return launch_blend(w->a, w->c, 3, stream);
}

SUITE_TEST(changing_bodies_settle_on_a_few_graphs)
{
    work_fn *const bodies[] = {plain_work,    changing_grids, moving_regions,
                               swapping_work, rotation,       temporary_work,
                               alternating,   host_values,    resizing};
    foreach (body, bodies)
        for (size_t i = 1; i < COUNT_OF(step_flags); i++) {
            note("flags %d, body %td", (int)step_flags[i], body - bodies);
            assert_settles(new_twins_with(*body, NULL, step_flags[i]));
            release_owned();
        }
}

SUITE_TEST(ever_new_buffers_are_patched_into_a_graph)
{
    twins *pair = new_twins_with(swapping_work, NULL, CM_STEP_DEFERRED);
    const uint64_t before = built();
    for (int round = 0; round < 40; round++) {
        each_world (w, pair)
            w->a = w->b = w->c = NULL; /* The old ones keep their addresses until the teardown. */
        renew_buffers(pair, 0);
        run_with_new_terms(pair, 2);
        assert_alike(pair);
    }
    assert_true(on_gpu() || built() - before <= 14);
}

/* Earlier launches of the graph have not run by the time that it is patched, or ends. */
BARE_TEST(a_graph_may_be_patched_while_it_is_queued)
{
    make_simulated_work_late();
    twins *pair = new_twins_with(rotation, NULL, CM_STEP_DEFERRED);
    run_with_new_terms(pair, WARM_RUNS);
    assert_alike(pair);
    pair->stream = new_gated_stream();
    run_with_new_terms(pair, WARM_RUNS);
    drop(pair->step);
    assert_gate_closed();
    open_gate();
    assert_alike(pair);
}

STEP_TEST(a_step_may_change_streams_and_outlive_them, EVERY_PROMISE)
{
    twins *pair = new_twins_with(flags ? rotation : library_work, NULL, flags);
    for (int round = 0; round < 12; round++) {
        cm_stream stream = pair->stream = disown(new_stream());
        busy(stream);
        run_with_new_terms(pair, 3);
        assert_ok(cm_stream_destroy(stream));
    }
    assert_alike(pair);
}

SUITE_TEST(a_trim_ends_the_graphs_and_they_are_built_again)
{
    twins *pair = new_twins_with(plain_work, NULL, CM_STEP_DEFERRED);
    assert_settles(pair);
    const uint64_t before = built();
    assert_ok(cm_trim());
    assert_settles(pair);
    assert_true(built() > before || on_gpu());
}

static cm_status evicting(const world *w, cm_stream stream)
{
    TRY(swapping_work(w, stream));
    TRY(cm_buffer_evict(w->term % 2 ? w->a : w->c, CM_DEVICE, stream));
    TRY(temporary_work(w, stream));
    TRY(cm_trim());
    return library_work(w, stream);
}

STEP_TEST(a_body_may_evict_and_trim_what_its_list_uses, EVERY_PROMISE)
{
    twins *pair = new_twins_with(evicting, NULL, flags);
    run_with_new_terms(pair, RUNS);
    assert_alike(pair);
}

static cm_buffer *fields[5];

static cm_status add_along(const void *unused, cm_stream stream)
{
    (void)unused;
    const cm_region first = cm_range(0, 4);
    for (size_t i = 1; i < COUNT_OF(fields); i++) {
        TRY(launch_copy(fields[i], fields[i - 1], first, stream));
        TRY(launch_add(fields[i], first, 1, stream));
    }
    return cm_buffer_copy(fields[0], first, fields[COUNT_OF(fields) - 1], first, stream);
}

STEP_TEST(a_body_may_spill_what_its_list_uses, EVERY_PROMISE)
{
    restart_with("device_budget", "14MiB");
    foreach (field, fields)
        *field = new_buffer(4 * MIB);
    cm_step *step = new_step(add_along, NULL, flags);
    cm_stream stream = new_stream();
    for (int run = 0; run < RUNS; run++)
        assert_ok(cm_step_run(step, NULL, 0, stream));
    assert_words(fields[0], cm_range(0, 4), RUNS * (COUNT_OF(fields) - 1));
    assert_true(count_spills() >= RUNS);
}

static struct {
    uint64_t nth;
    bool persistent;
} fault;

static cm_status fail_the_send(const world *w, cm_stream stream)
{
    TRY(swapping_work(w, stream));
    cm_sim_fail(fault.nth, fault.persistent);
    return CM_OK;
}

SUITE_TEST(a_fault_while_a_graph_is_built_patched_or_launched_loses_no_work)
{
    needs_sim();
    size_t faults = 0;
    for (size_t round = 0; round < 12; round++)
        for (uint64_t nth = 1, reached = true; reached; nth++) {
            note("round %zu, fault %d", round, (int)nth);
            twins *pair = new_twins_with(fail_the_send, NULL, CM_STEP_CONCURRENT);
            fault.nth = 0;
            run_with_new_terms(pair, round / 2);
            fault.nth = nth;
            fault.persistent = round % 2;
            assert_ok(run_step(pair));
            faults += reached = cm_sim_failed();
            cm_sim_fail(fault.nth = 0, false);
            assert_ok(call_twin(pair));
            run_with_new_terms(pair, 3);
            assert_alike(pair);
            release_owned();
        }
    assert_true(faults > 0);
}
