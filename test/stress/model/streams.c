/* The model's streams, and the actions on them. */
#include "world.h"

/* A read of these buffers marks the end of a destroyed stream, which can no longer be waited on. */
static cm_buffer *markers[MAX_DEVICES];

void streams_start(void)
{
    for (int device = 0; device < world.plan.devices; device++) {
        for (size_t i = 1; i < STREAMS; i++)
            must(cm_stream_create(device, &world.streams[device][i]));
        const cm_buffer_options options = {"marker", CM_BUFFER_ON_DEVICE, device, {0}};
        must(cm_buffer_create(1, &options, &markers[device]));
        must(cm_buffer_fill(markers[device], cm_all(), "", 1, NULL));
    }
}

void streams_drain(void)
{
    for (int device = 0; device < world.plan.devices; device++) {
        const size_t first = below(STREAMS);
        for (size_t i = 0; i < STREAMS; i++)
            must(cm_stream_synchronize(world.streams[device][(first + i) % STREAMS]));
        must(cm_buffer_wait(markers[device], cm_all()));
    }
    probes_verify();
}

void streams_finish(void)
{
    streams_drain();
    for (int device = 0; device < world.plan.devices; device++) {
        for (size_t i = 1; i < STREAMS; i++)
            must(cm_stream_destroy(world.streams[device][i]));
        cm_buffer_decref(markers[device]);
    }
}

cm_stream pick_stream(int device)
{
    cm_stream stream = world.streams[device][below(STREAMS)];
    return stream == world.capturing ? NULL : stream;
}

int stream_number(cm_stream stream)
{
    for (int i = 0; i < MAX_DEVICES * STREAMS; i++)
        if (world.streams[i / STREAMS][i % STREAMS] == stream)
            return i;
    return -1;
}

/* NULL if the one picked is under an open access. */
static cm_stream *pick_idle_stream(int device)
{
    cm_stream *stream = &world.streams[device][1 + below(STREAMS - 1)];
    for (size_t i = 0; i < COUNT_OF(world.held); i++)
        if (world.held[i].storage && world.held[i].use.stream == *stream)
            return NULL;
    return stream;
}

void act_synchronize(void)
{
    cm_stream stream = pick_stream((int)below((size_t)world.plan.devices));
    journal("synchronize s%d", stream_number(stream));
    CALL(cm_stream_synchronize(stream));
}

void act_replace_stream(void)
{
    const int device = (int)below((size_t)world.plan.devices);
    cm_stream *stream = pick_idle_stream(device);
    cm_stream replacement = NULL;
    journal("replace s%d", stream ? stream_number(*stream) : -1);
    if (!stream || !CALL(cm_stream_create(device, &replacement)))
        return;
    cm_access marker;
    must(cm_buffer_acquire_device(markers[device], cm_all(), CM_READ, *stream, &marker));
    must(cm_release(&marker));
    must(cm_stream_destroy(*stream));
    *stream = replacement;
}

static void acquire_in_capture(handle *buffer, cm_stream stream)
{
    const shape where = pick_range(size_of(buffer), pick_count(size_of(buffer)));
    if (!cm_buffer_has_side(buffer->buffer, CM_DEVICE) || near_open_access(buffer, &where))
        return;
    const cm_state before = state_of(buffer->buffer, bounds_of(&where));
    cm_access access;
    journal("acquire b%u %s in the capture", buffer->id, where.text);
    if (CALL(cm_buffer_acquire_device(buffer->buffer, where.region, CM_OVERWRITE, stream, &access)))
        CALL(cm_release(&access));
    require(state_of(buffer->buffer, bounds_of(&where)) == before, "a capture changed the state");
}

void act_capture(void)
{
    handle *buffer = pick_handle();
    cm_stream *stream = pick_idle_stream(storage_of(buffer)->device);
    if (on_gpu() || !stream || size_of(buffer) == 0)
        return;
    journal("capture on s%d", stream_number(*stream));
    must(cm_sim_set_capturing(*stream, true));
    world.capturing = *stream;
    acquire_in_capture(buffer, *stream);
    must_refuse(CM_ERROR_CAPTURE);
    may_refuse(CM_ERROR_BUSY);
    CALL(cm_buffer_fill(buffer->buffer, cm_all(), "", 1, *stream));
    act_copy();
    world.capturing = NULL;
    must(cm_sim_set_capturing(*stream, false));
}

/* No event can mark the access's work then, yet later uses must wait for it. */
void act_release_in_capture(void)
{
    held *open = pick_held();
    if (on_gpu() || !open || !open->use.stream)
        return;
    access_exercise(open);
    journal("release a%td while s%d captures", open - world.held, stream_number(open->use.stream));
    must(cm_sim_set_capturing(open->use.stream, true));
    must_refuse(CM_ERROR_CAPTURE);
    CALL(cm_release(&open->access));
    must(cm_sim_set_capturing(open->use.stream, false));
    access_forget(open);
}
