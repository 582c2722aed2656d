/* The simulated back end's table, and its copies and kernels. */
#include "backend/sim/sim.h"

#include "base/error.h"
#include "base/fault.h"
#include "base/settings.h"

#include <string.h>

cm_status cm_sim_step(const char *what)
{
    return cm_fault() ? cm_fail(CM_ERROR_DEVICE, "an injected failure to %s", what) : CM_OK;
}

static cm_status start(int *device_count)
{
    CM_TRY(cm_sim_step("start"));
    cm_sim_streams_start();
    *device_count = (int)cm_settings[CM_SETTING_SIM_DEVICES];
    return CM_OK;
}

static cm_status current_device(int *device)
{
    *device = 0;
    return CM_OK;
}

static cm_status run_on_device(int device, void (*function)(void *), void *argument)
{
    (void)device;
    function(argument);
    return CM_OK;
}

static bool enable_peer(int device, int peer)
{
    return device / 2 == peer / 2;
}

static cm_status synchronize_device(int device)
{
    (void)device;
    cm_sim_drain();
    return cm_sim_step("wait for the device");
}

static cm_status confirm(const cm_queue *queue, bool *same)
{
    cm_queue now;
    CM_TRY(cm_sim_identify(queue->stream, queue->device, &now));
    *same = now.id == queue->id;
    return CM_OK;
}

typedef struct copy_task {
    cm_operand target, source;
    cm_span window;
} copy_task;

static void run_copy(void *argument)
{
    const copy_task *task = argument;
    cm_loop_copy(&task->target, &task->source, task->window);
}

static cm_status copy_rect(const cm_queue *queue, char *target, const cm_grid *target_grid,
                           const char *source, const cm_grid *source_grid)
{
    copy_task task = {{cm_pageable_place(target), {.grid = *target_grid}},
                      {cm_pageable_place(source), {.grid = *source_grid}},
                      {0, target_grid->width * target_grid->rows}};
    return cm_sim_enqueue(queue, run_copy, &task, sizeof task);
}

static cm_status copy(const cm_queue *queue, void *target, const void *source, size_t size)
{
    cm_grid grid = cm_grid_of((cm_span){0, size});
    return copy_rect(queue, target, &grid, source, &grid);
}

static cm_status copy_several(const cm_queue *queue, char *target, const char *source,
                              const cm_piece *pieces, size_t count)
{
    for (const cm_piece *piece = pieces; piece < pieces + count; piece++)
        CM_TRY(copy(queue, target + piece->target, source + piece->source, piece->size));
    return CM_OK;
}

/* What would fault on hardware is an error here. */
static cm_status require_reach(const cm_queue *queue, const void *memory)
{
    cm_place place;
    cm_memory_kind kind;
    CM_TRY(cm_sim_locate(memory, 1, &place, &kind));
    if (!memory || (kind == CM_MEMORY_DEVICE && !enable_peer(queue->device, place.device)))
        return cm_fail(CM_ERROR_DEVICE, "device %d cannot reach %p", queue->device, memory);
    return CM_OK;
}

static cm_status gather(const cm_queue *queue, const cm_operand *target, const cm_operand *source,
                        cm_span window)
{
    CM_TRY(require_reach(queue, target->place.mapped));
    CM_TRY(require_reach(queue, source->place.mapped));
    copy_task task = {*target, *source, window};
    return cm_sim_enqueue(queue, run_copy, &task, sizeof task);
}

typedef struct fill_task {
    cm_operand target;
    cm_pattern pattern;
    cm_span window;
} fill_task;

static void run_fill(void *argument)
{
    const fill_task *task = argument;
    cm_loop_fill(&task->target, &task->pattern, task->window);
}

static cm_status fill(const cm_queue *queue, const cm_operand *target, const cm_pattern *pattern,
                      cm_span window)
{
    CM_TRY(require_reach(queue, target->place.mapped));
    fill_task task = {*target, *pattern, window};
    return cm_sim_enqueue(queue, run_fill, &task, sizeof task);
}

static void run_pieces(void *argument)
{
    const cm_pieces *pieces = argument;
    const cm_piece *list = pieces->list ? pieces->list : pieces->few;
    for (const cm_piece *piece = list; piece < list + pieces->count; piece++)
        memcpy(pieces->target + piece->target, pieces->source + piece->source, piece->size);
}

static cm_status copy_pieces(const cm_queue *queue, const cm_pieces *pieces)
{
    CM_TRY(require_reach(queue, pieces->target));
    CM_TRY(require_reach(queue, pieces->source));
    cm_pieces task = *pieces;
    return cm_sim_enqueue(queue, run_pieces, &task, sizeof task);
}

typedef struct kernel_task {
    void (*kernel)(void *);
    void *argument;
} kernel_task;

static void run_kernel(void *argument)
{
    const kernel_task *task = argument;
    task->kernel(task->argument);
}

cm_status cm_sim_enqueue_kernel(const cm_queue *queue, void (*kernel)(void *), void *argument)
{
    kernel_task task = {kernel, argument};
    return cm_sim_enqueue(queue, run_kernel, &task, sizeof task);
}

static void begin_trace(const char *text)
{
    (void)text;
}

static void end_trace(void) {}

const cm_backend_table cm_sim_backend = {
    .name = "sim",
    .start = start,
    .stop = cm_sim_drain,
    .current_device = current_device,
    .run_on_device = run_on_device,
    .device_memory = cm_sim_device_memory,
    .enable_peer = enable_peer,
    .synchronize_device = synchronize_device,
    .allocate = cm_sim_allocate,
    .free = cm_sim_forget,
    .allocate_write_combined = cm_sim_allocate_write_combined,
    .free_write_combined = cm_sim_forget,
    .pin = cm_sim_pin,
    .unpin = cm_sim_forget,
    .adopt = cm_sim_adopt,
    .disown = cm_sim_forget,
    .locate = cm_sim_locate,
    .create_stream = cm_sim_create_stream,
    .destroy_stream = cm_sim_destroy_stream,
    .identify = cm_sim_identify,
    .confirm = confirm,
    .synchronize = cm_sim_synchronize,
    .create_event = cm_sim_create_event,
    .destroy_event = cm_sim_destroy_event,
    .record = cm_sim_record,
    .wait = cm_sim_wait,
    .synchronize_event = cm_sim_synchronize_event,
    .query = cm_sim_query,
    .copy = copy,
    .copy_several = copy_several,
    .copy_rect = copy_rect,
    .fill = fill,
    .gather = gather,
    .copy_pieces = copy_pieces,
    .begin_trace = begin_trace,
    .end_trace = end_trace,
};
