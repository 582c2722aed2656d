#include "steps.h"

typedef struct rod {
    cm_buffer *heat, *next, *dt, *ends;
} rod;

static cm_buffer *zeros(const char *name, size_t count)
{
    cm_buffer_options options = {.name = name};
    cm_buffer *buffer;
    double zero = 0;
    CHECK(cm_buffer_create(count * sizeof zero, &options, &buffer));
    CHECK(cm_buffer_fill(buffer, cm_all(), &zero, sizeof zero, NULL));
    return buffer;
}

static rod make_rod(void)
{
    rod made = {zeros("heat", CELLS), zeros("next", CELLS), zeros("dt", 1), zeros("ends", 2)};
    double one = 1;
    CHECK(cm_buffer_write(made.heat, cm_range(sizeof one, sizeof one), &one, NULL));
    return made;
}

static void finish(const rod *r, double *heat)
{
    CHECK(cm_buffer_read(r->heat, cm_all(), heat, NULL));
    cm_buffer_decref(r->heat);
    cm_buffer_decref(r->next);
    cm_buffer_decref(r->dt);
    cm_buffer_decref(r->ends);
}

static void expect_equal_and_finish(const rod *one, const rod *other)
{
    double heat[2][CELLS];
    finish(one, heat[0]);
    finish(other, heat[1]);
    EXPECT(heat[0][RUNS / 2] > 0);
    for (size_t i = 0; i < CELLS; i++)
        EXPECT(heat[0][i] == heat[1][i]);
}

static void pick_dt(const rod *r, cm_stream stream)
{
    cm_request requests[] = {{.buffer = r->heat, .intent = CM_READ},
                             {.buffer = r->dt, .intent = CM_OVERWRITE}};
    cm_access open[2];
    CHECK(cm_acquire_all(requests, 2, stream, open));
    limit_args args = {(const double *)open[0].data, (double *)open[1].data};
    limit(stream, 1, args);
    CHECK(cm_release_all(open, 2));
}

static cm_status advance(const void *arguments, cm_stream stream)
{
    const rod *r = (const rod *)arguments;
    pick_dt(r, stream);

    cm_request requests[] = {{.buffer = r->dt, .intent = CM_READ},
                             {.buffer = r->heat, .intent = CM_READ},
                             {.buffer = r->next, .intent = CM_OVERWRITE}};
    cm_access open[3];
    CHECK(cm_acquire_all(requests, 3, stream, open));
    diffuse_args args = {(const double *)open[0].data, (const double *)open[1].data,
                         (double *)open[2].data};
    diffuse(stream, CELLS, args);
    CHECK(cm_release_all(open, 3));
    return cm_buffer_swap(r->heat, r->next);
}

void heat_a_rod(cm_stream stream)
{
    rod r = make_rod(), called = make_rod();
    uint64_t replays = cm_count(NULL, CM_COUNT_STEP_REPLAYS);

    cm_step_options options = {.name = "advance"};
    cm_step *step;
    CHECK(cm_step_create(advance, &options, &step));
    for (int i = 0; i < RUNS; i++)
        CHECK(cm_step_run(step, &r, sizeof r, stream));
    cm_step_destroy(step);

    for (int i = 0; i < RUNS; i++)
        CHECK(advance(&called, stream));
    expect_equal_and_finish(&r, &called);
    EXPECT(were_replayed(replays, RUNS, 2));
}

/* Two cells: `inset` from each end of the rod. */
static cm_region both_ends(size_t inset)
{
    return cm_rect(inset * sizeof(double), sizeof(double), 2,
                   (CELLS - 1 - 2 * inset) * sizeof(double));
}

static cm_status pack(const void *arguments, cm_stream stream)
{
    const rod *r = (const rod *)arguments;
    CHECK(cm_buffer_copy(r->ends, cm_all(), r->heat, both_ends(1), stream));
    return cm_buffer_prefetch(r->ends, cm_all(), CM_HOST, stream);
}

static cm_status unpack_and_advance(const void *arguments, cm_stream stream)
{
    const rod *r = (const rod *)arguments;
    CHECK(cm_buffer_prefetch(r->ends, cm_all(), CM_DEVICE, stream));
    CHECK(cm_buffer_copy(r->heat, both_ends(0), r->ends, cm_all(), stream));
    return advance(r, stream);
}

/* What a ring of one rank gets from MPI_Sendrecv_replace(). */
static void exchange(double *ends)
{
    double first = ends[0];
    ends[0] = ends[1];
    ends[1] = first;
}

void split_at_an_exchange(cm_stream stream)
{
    rod r = make_rod(), called = make_rod();
    uint64_t replays = cm_count(NULL, CM_COUNT_STEP_REPLAYS);
    cm_step *before, *after;
    cm_step_options named = {.name = "pack"};
    CHECK(cm_step_create(pack, &named, &before));

    cm_step_options options = {.name = "unpack and advance", .flags = CM_STEP_CONCURRENT};
    CHECK(cm_step_create(unpack_and_advance, &options, &after));

    for (int i = 0; i < RUNS; i++) {
        cm_access ends;
        CHECK(cm_step_run(before, &r, sizeof r, stream));
        CHECK(cm_buffer_acquire_host(r.ends, cm_all(), CM_READ_WRITE, &ends));
        exchange((double *)ends.data);
        CHECK(cm_release(&ends));
        CHECK(cm_step_run(after, &r, sizeof r, stream));
    }
    cm_step_destroy(before);
    cm_step_destroy(after);

    for (int i = 0; i < RUNS; i++) {
        double ends[2];
        CHECK(cm_buffer_read(called.heat, both_ends(1), ends, stream));
        exchange(ends);
        CHECK(cm_buffer_write(called.heat, both_ends(0), ends, stream));
        CHECK(advance(&called, stream));
    }
    expect_equal_and_finish(&r, &called);
    EXPECT(were_replayed(replays, (uint64_t)2 * RUNS, 4));
}
