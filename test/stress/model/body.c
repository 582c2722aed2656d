#include "body.h"

#include "probe.h"
#include <suite.h>

struct body_trace body_trace;

static void run_mix(void *argument)
{
    const mix *work = argument;
    for (size_t i = 0; i < work->count; i++)
        *mix_target(work, i) = mix_value(work, i);
}

static cm_status launch(mix work, cm_side side, cm_stream stream)
{
    if (side == CM_HOST) {
        run_mix(&work);
        return CM_OK;
    }
#ifdef HAVE_CUDA
    if (on_gpu())
        return mix_launch_on_gpu(stream, work) ? CM_ERROR_DEVICE : CM_OK;
#endif
    return cm_sim_launch_copy(stream, run_mix, &work, sizeof work);
}

static cm_status acquire(const order *next, const cm_request *requests, size_t count,
                         cm_stream stream, cm_access *out)
{
    if (next->at_once)
        return cm_acquire_all(requests, count, stream, out);
    cm_status status = CM_OK;
    for (size_t i = count; i-- > 0 && status == CM_OK;)
        status = acquire_on(requests[i].buffer, next->side, requests[i].region, requests[i].intent,
                            stream, &out[i]);
    return status;
}

static cm_status mix_into(const order *next, cm_buffer *target, cm_buffer *source, uint32_t salt,
                          cm_stream stream)
{
    const cm_request requests[] = {{target, next->intent, next->to}, {source, CM_READ, next->from}};
    cm_access open[2] = {0};
    cm_status status = acquire(next, requests, source ? 2 : 1, stream, open);
    body_trace.has_begun = status == CM_OK;
    if (status == CM_OK) {
        const cm_region box = next->to.kind == CM_REGION_ALL ? cm_range(0, open[0].size) : next->to;
        const mix work = {open[0].data,
                          open[1].size ? open[1].data : NULL,
                          open[1].size,
                          box.width * box.rows * box.slices,
                          box.width,
                          box.rows,
                          box.row_pitch,
                          box.slice_pitch,
                          next->microseconds,
                          (uint8_t)salt,
                          next->intent == CM_READ_WRITE};
        status = launch(work, next->side, stream);
    }
    const cm_status released = cm_release_all(open, COUNT_OF(open));
    return status != CM_OK ? status : released;
}

static cm_status make_temporary(const order *next, cm_buffer **temporary)
{
    const cm_buffer_options options = {"temporary", CM_BUFFER_ON_DEVICE, next->device, {0}};
    cm_buffer_decref(*temporary);
    *temporary = NULL;
    return cm_buffer_create(next->size, &options, temporary);
}

static cm_status obey(const order *next, cm_buffer **operands, uint32_t salt, cm_stream stream)
{
    cm_buffer *target = operands[next->target], *source = operands[next->source];
    switch (next->verb) {
    case VERB_MIX:
        return mix_into(next, target, source, salt, stream);
    case VERB_FILL:
        return cm_buffer_fill(target, next->to, &(uint8_t){(uint8_t)salt}, 1, stream);
    case VERB_COPY:
        return cm_buffer_copy(target, next->to, source, next->from, stream);
    case VERB_RUN_PLAN:
        return cm_plan_run(next->plan, stream);
    case VERB_PREFETCH:
        return cm_buffer_prefetch(target, next->to, next->side, stream);
    case VERB_SWAP:
        return cm_buffer_swap(target, source);
    case VERB_SELECT:
        return cm_columns_select(&(cm_column){target, next->size}, 1, next->to, stream);
    case VERB_MAKE_TEMPORARY:
        return make_temporary(next, &operands[TEMPORARY]);
    default:
        return cm_buffer_resize(target, cm_buffer_size(target), stream);
    }
}

cm_status body(const void *arguments, cm_stream stream)
{
    const body_arguments *own = arguments;
    cm_buffer *operands[NO_OPERAND + 1] = {0};
    memcpy(operands, own->operands, sizeof own->operands);
    body_trace =
        (struct body_trace){.calls = body_trace.calls + 1, .failures = body_trace.failures};
    for (uint32_t i = 0; i < own->count && body_trace.status == CM_OK; i++) {
        const order *next = &own->orders[i];
        body_trace.has_begun = false;
        body_trace.status =
            obey(next, operands, own->salt + i, next->stream ? next->stream : stream);
        body_trace.finished += body_trace.status == CM_OK;
    }
    cm_buffer_decref(operands[TEMPORARY]);
    body_trace.failures += body_trace.status != CM_OK;
    return body_trace.status;
}
