#include "steps.h"

enum {
    FIRST_ROOM = 256,
    BIRTHS = 10 /* in each run */
};

typedef struct swarm {
    cm_buffer *alive, *position;
} swarm;

static cm_status move(const void *arguments, cm_stream stream)
{
    const swarm *s = (const swarm *)arguments;
    cm_request requests[] = {{.buffer = s->alive, .intent = CM_READ},
                             {.buffer = s->position, .intent = CM_READ_WRITE}};
    cm_access open[2];
    CHECK(cm_acquire_all(requests, 2, stream, open));
    drift_args args = {(const uint64_t *)open[0].data, (double *)open[1].data};
    drift(stream, open[1].size / sizeof(double), args);
    return cm_release_all(open, 2);
}

/* Doubles the room. The padding holds particles that wait at 0 to be born. */
static void make_room(cm_buffer *position, cm_stream stream)
{
    size_t size = cm_buffer_size(position), more = size ? size : FIRST_ROOM * sizeof(double);
    CHECK(cm_buffer_resize(position, size + more, stream));
    double zero = 0;
    CHECK(cm_buffer_fill(position, cm_range(size, more), &zero, sizeof zero, stream));
}

void pad_particles(cm_stream stream)
{
    swarm s;
    cm_step *step;
    uint64_t alive = 0, replays = cm_count(NULL, CM_COUNT_STEP_REPLAYS);
    cm_buffer_options of_alive = {.name = "alive"}, of_position = {.name = "position"};
    cm_step_options of_step = {.name = "move"};
    CHECK(cm_buffer_create(sizeof alive, &of_alive, &s.alive));
    CHECK(cm_buffer_create(0, &of_position, &s.position));
    CHECK(cm_step_create(move, &of_step, &step));

    for (int i = 0; i < RUNS; i++) {
        alive += BIRTHS;
        if (alive * sizeof(double) > cm_buffer_size(s.position))
            make_room(s.position, stream);
        CHECK(cm_buffer_fill(s.alive, cm_all(), &alive, sizeof alive, stream));
        CHECK(cm_step_run(step, &s, sizeof s, stream));
    }

    cm_access open;
    CHECK(cm_buffer_acquire_host(s.position, cm_all(), CM_READ, &open));
    for (size_t i = 0; i < open.size / sizeof(double); i++) {
        size_t age = i < alive ? RUNS - i / BIRTHS : 0;
        EXPECT(((const double *)open.data)[i] == (double)age);
    }
    CHECK(cm_release(&open));
    EXPECT(were_replayed(replays, RUNS, 2));
    cm_step_destroy(step);
    cm_buffer_decref(s.alive);
    cm_buffer_decref(s.position);
}
