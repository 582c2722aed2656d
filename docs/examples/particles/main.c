/* The host injects particles, kernels move them, and the host samples a few. */
#include "modules.h"

enum {
    STEPS = 200,
    PER_STEP = 1000,
    TOTAL = STEPS * PER_STEP,
    SAMPLE_EVERY = 40
};

/* The same simulation with no buffers and no device. */
static const vec3 *plain_c_positions(void)
{
    static vec3 positions[TOTAL], velocities[TOTAL];
    for (size_t count = 0; count < TOTAL;) {
        for (int added = 0; added < PER_STEP; added++, count++) {
            positions[count] = nozzle_position();
            velocities[count] = nozzle_velocity(count);
        }
        for (size_t i = 0; i < count; i++)
            advance(&positions[i], &velocities[i]);
    }
    return positions;
}

static void print_traffic(void)
{
    /* A mirror that tracks whole buffers moves both arrays both ways for each injection. */
    double whole = 0;
    for (size_t step = 1; step <= STEPS; step++)
        whole += (double)(4 * step * PER_STEP * sizeof(vec3));
    double up = (double)cm_count(NULL, CM_COUNT_UPLOAD_BYTES);
    double down = (double)cm_count(NULL, CM_COUNT_DOWNLOAD_BYTES);
    printf("bytes moved:         %6.1f MB (%.1f up, %.1f down)\n", (up + down) / 1e6, up / 1e6,
           down / 1e6);
    printf("whole-buffer copies: %6.1f MB, %.0f times as much\n", whole / 1e6, whole / (up + down));
}

int main(void)
{
    start_or_skip();
    printf("back end: %s\n", cm_backend_name());

    cm_buffer *positions, *velocities;
    CHECK(cm_buffer_create(0, &(cm_buffer_options){.name = "positions"}, &positions));
    CHECK(cm_buffer_create(0, &(cm_buffer_options){.name = "velocities"}, &velocities));
    struct source source = source_open(positions, velocities);
    struct solver solver = solver_open(positions, velocities);
    struct output output = output_open(positions);
    cm_buffer_decref(positions); /* The modules keep them alive from here. */
    cm_buffer_decref(velocities);

    for (int step = 1; step <= STEPS; step++) {
        source_inject(&source, PER_STEP);
        solver_step(&solver);
        if (step % SAMPLE_EVERY == 0)
            output_sample(&output, step);
    }
    source_close(&source);
    solver_close(&solver); /* The velocities end here, and the positions live on. */

    EXPECT(output_equals(&output, plain_c_positions(), TOTAL));
    printf("all %d positions equal plain C, bit for bit\n", TOTAL);
    output_close(&output);

    print_traffic();
    CHECK(cm_shutdown()); /* Fails if a buffer leaked. */
    return 0;
}
