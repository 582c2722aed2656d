/* A fountain of bouncing particles, as plain functions for the host and the device alike. */
#ifndef PHYSICS_H
#define PHYSICS_H

#include "../common/kernel.h"

typedef struct vec3 {
    float x, y, z;
} vec3;

static inline vec3 nozzle_position(void)
{
    vec3 position = {0, 0, 1};
    return position;
}

static inline vec3 nozzle_velocity(size_t id)
{
    vec3 velocity = {(float)(id % 41) / 20 - 1, (float)(id % 37) / 18 - 1,
                     (float)(id % 29) / 4 + 3};
    return velocity;
}

static inline HOST_DEVICE void advance(vec3 *position, vec3 *velocity)
{
    const float dt = 0.01F, gravity = 9.81F, bounce = 0.8F;
    velocity->z -= gravity * dt;
    position->x += velocity->x * dt;
    position->y += velocity->y * dt;
    position->z += velocity->z * dt;
    if (position->z < 0) {
        position->z = -position->z;
        velocity->z = -velocity->z * bounce;
    }
}

typedef struct advance_args {
    vec3 *positions, *velocities;
} advance_args;

CM_BEGIN_DECLS
void advance_all(cm_stream stream, size_t count, advance_args args);
CM_END_DECLS

#endif
