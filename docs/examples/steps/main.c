/* The code of docs/steps.md: heat spreads along a rod, by a step and by plain calls of its body. */
#include "steps.h"

typedef struct rod {
    cm_buffer *heat, *next;
    double time;
} rod;

static rod make_rod(void)
{
    static const double at_first[CELLS] = {0, 1};
    cm_buffer_options options = {.name = "heat"};
    rod made = {NULL, NULL, 0};
    CHECK(cm_buffer_create(sizeof at_first, &options, &made.heat));
    CHECK(cm_buffer_create(sizeof at_first, &options, &made.next));
    CHECK(cm_buffer_write(made.heat, cm_all(), at_first, NULL));
    return made;
}

static cm_status advance(const void *arguments, cm_stream stream)
{
    rod *r = (rod *)arguments;
    double probe;
    CHECK(cm_buffer_read(r->heat, cm_range(sizeof probe, sizeof probe), &probe, stream));
    double dt = 0.4 / (1 + probe);

    cm_request requests[] = {{.buffer = r->heat, .intent = CM_READ},
                             {.buffer = r->next, .intent = CM_OVERWRITE}};
    cm_access open[2];
    CHECK(cm_acquire_all(requests, 2, stream, open));
    diffuse_args args = {(const double *)open[0].data, (double *)open[1].data, dt};
    diffuse(stream, CELLS, args);
    CHECK(cm_release_all(open, 2));
    r->time += dt;
    return cm_buffer_swap(r->heat, r->next);
}

static void finish(const rod *r, double *heat)
{
    CHECK(cm_buffer_read(r->heat, cm_all(), heat, NULL));
    cm_buffer_decref(r->heat);
    cm_buffer_decref(r->next);
}

int main(void)
{
    start_or_skip();
    cm_stream stream;
    CHECK(cm_stream_create(CM_CURRENT_DEVICE, &stream));
    rod r = make_rod(), called = make_rod();

    cm_step_options options = {.name = "advance"};
    cm_step *step;
    CHECK(cm_step_create(advance, &options, &step));
    while (r.time < 15)
        CHECK(cm_step_run(step, &r, sizeof r, stream));
    cm_step_destroy(step);

    while (called.time < 15)
        CHECK(advance(&called, stream));

    double heat[2][CELLS];
    finish(&r, heat[0]);
    finish(&called, heat[1]);
    EXPECT(heat[0][20] > 0 && r.time == called.time);
    for (size_t i = 0; i < CELLS; i++)
        EXPECT(heat[0][i] == heat[1][i]);
    CHECK(cm_stream_destroy(stream));
    puts("the step gave what its body gives");
    return 0;
}
