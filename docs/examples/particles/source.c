#include "modules.h"

struct source source_open(cm_buffer *positions, cm_buffer *velocities)
{
    return (struct source){cm_buffer_incref(positions), cm_buffer_incref(velocities)};
}

/* Grows `buffer` and opens its new end. The older particles stay on the device. */
static vec3 *append(cm_buffer *buffer, size_t count, cm_access *access)
{
    size_t end = cm_buffer_size(buffer), added = count * sizeof(vec3);
    CHECK(cm_buffer_resize(buffer, end + added, NULL));
    CHECK(cm_buffer_acquire_host(buffer, cm_range(end, added), CM_OVERWRITE, access));
    return access->data;
}

void source_inject(struct source *source, size_t count)
{
    size_t first = cm_buffer_size(source->positions) / sizeof(vec3);
    cm_access open[2];
    vec3 *positions = append(source->positions, count, &open[0]);
    vec3 *velocities = append(source->velocities, count, &open[1]);
    for (size_t i = 0; i < count; i++) {
        positions[i] = nozzle_position();
        velocities[i] = nozzle_velocity(first + i);
    }
    CHECK(cm_release_all(open, 2));
}

void source_close(struct source *source)
{
    cm_buffer_decref(source->positions);
    cm_buffer_decref(source->velocities);
}
