#include "coherence/flow.h"

#include "base/pause.h"
#include "coherence/look.h"
#include "storage/current.h"
#include "transfer/devices.h"
#include "transfer/filter.h"

/* This many runs of a filtered flow are ordered exactly; the last stands for all further ones. */
enum {
    EXACT_RUNS = 8,
    MOST_PORTIONS = 32
};

#define SHORTEST_PORTION (16 * CM_MIB) /* long enough to hide the gap between two copies */

typedef struct job {
    const cm_flow *flow;
    const cm_queue *queue, *ordered_on;
    bool blocks; /* the host waits for the uses that it touches */
    int count;
    struct touch {
        cm_uses *uses;
        cm_grid bytes;
        bool writes;
    } touches[2 * EXACT_RUNS + 6];
} job;

/* No queued work ever touches pageable memory. */
static void touch(job *job, cm_block *block, cm_grid bytes, bool writes)
{
    if (!block || !block->place.mapped)
        return;
    cm_waiter *waiter = job->flow->waiter;
    if (job->blocks && waiter && waiter->may_restart)
        cm_uses_collect(&block->uses, &bytes, writes, &waiter->awaited);
    job->touches[job->count++] = (struct touch){&block->uses, bytes, writes};
}

static bool has_list_buffer(const cm_endpoint *end)
{
    return end && end->part && end->part->list_storage;
}

static void touch_list(job *job, const cm_endpoint *end)
{
    if (!has_list_buffer(end))
        return;
    const cm_part *part = end->part;
    touch(job, cm_side_block(part->list_storage, CM_DEVICE), cm_grid_of(part->list_span), false);
    touch(job, part->storage->owner->skipped, cm_all_bytes, false); /* kernels may share it */
    touch(job, part->list_error, cm_all_bytes, false);
}

static void touch_runs(job *job, const cm_ranges *filter)
{
    const cm_endpoint *target = job->flow->target, *source = job->flow->source;
    cm_span rest = source->operand.shape.bounds, runs[EXACT_RUNS];
    size_t shift = target->operand.shape.bounds.start - rest.start;
    size_t count = cm_ranges_take(filter, &rest, job->flow->only, runs, EXACT_RUNS);
    if (rest.start < rest.end)
        runs[count - 1].end = rest.end;
    if (count > 1 && source->block) /* or each run would be compared with work that has finished */
        cm_uses_prune(&source->block->uses);
    for (const cm_span *run = runs; run < runs + count; run++) {
        touch(job, source->block, cm_grid_of(*run), false);
        touch(job, target->block, cm_grid_of((cm_span){run->start + shift, run->end + shift}),
              true);
    }
}

static void find_touches(job *job, const cm_ranges *filter)
{
    const cm_endpoint *target = job->flow->target, *source = job->flow->source;
    if (filter && cm_shape_is_dense(&target->operand.shape) &&
        cm_shape_is_dense(&source->operand.shape)) {
        touch_runs(job, filter);
        return;
    }
    if (source)
        touch(job, source->block, cm_shape_footprint(&source->operand.shape), false);
    touch(job, target->block, cm_shape_footprint(&target->operand.shape), true);
    touch_list(job, source);
    touch_list(job, target);
}

/* A flow with no queue waits on the host, which keeps callers' kernels out of the service streams.
 */
static cm_status order(const job *job)
{
    for (const struct touch *touch = job->touches; touch < job->touches + job->count; touch++)
        CM_TRY(cm_uses_order(touch->uses, &touch->bytes, touch->writes, job->ordered_on));
    return CM_OK;
}

static cm_status record(const job *job)
{
    cm_stamp stamp;
    cm_status status = cm_stamp_begin(&stamp, job->queue);
    for (const struct touch *touch = job->touches; touch < job->touches + job->count; touch++)
        status = cm_first_failure(status,
                                  cm_uses_add(touch->uses, &touch->bytes, touch->writes, &stamp));
    if (job->flow->waits && stamp.fence &&
        !cm_awaited_add(&job->flow->waiter->awaited, stamp.fence))
        /* Spare wait: no call has enough flows to outgrow the list's own room. */
        status = cm_first_failure(status, cm_fence_wait(stamp.fence));
    cm_stamp_end(&stamp);
    return status;
}

/* A move that failed may have queued some of its work, on any device. */
static void record_failure(const job *job)
{
    cm_stamp stamp = cm_stamp_of_everything();
    for (const struct touch *touch = job->touches; touch < job->touches + job->count; touch++)
        cm_uses_add(touch->uses, &touch->bytes, touch->writes, &stamp);
    cm_stamp_end(&stamp);
}

/* Whose traffic it is: the source's for a download, otherwise the target's. */
static const cm_part *accountable(const cm_flow *flow)
{
    const cm_part *target = flow->target->part, *source = flow->source ? flow->source->part : NULL;
    return source && (!target || cm_place_is_host(&flow->target->operand.place)) ? source : target;
}

static int device_of(const cm_flow *flow)
{
    int device = flow->target->operand.place.device;
    return device == CM_NO_DEVICE && flow->source ? flow->source->operand.place.device : device;
}

/* Whether the caller's own work on the stream may be using this host memory. */
static bool may_have_unseen_work(const cm_endpoint *end)
{
    const cm_storage *storage = end && end->part ? end->part->storage : NULL;
    return end && end->operand.place.mapped &&
           (!end->block || (storage && cm_is_single_copy(storage) && storage->exposed));
}

/* A flow within host memory that the caller waits for is the CPU's. One with no queue that involves
 * a device gets a service stream. */
static cm_status choose_queue(job *job, cm_queue *service)
{
    const cm_flow *flow = job->flow;
    int device = device_of(flow);
    job->queue = job->ordered_on = flow->queue;
    if (!flow->queue && device != CM_NO_DEVICE) {
        job->queue = service;
        return cm_service_queue(device, service);
    }
    if (flow->waits && device == CM_NO_DEVICE && !has_list_buffer(flow->target) &&
        !has_list_buffer(flow->source))
        job->queue = job->ordered_on = NULL;
    return CM_OK;
}

static bool is_left_queued(const job *job)
{
    return job->ordered_on && (!job->flow->waits || job->flow->waiter) &&
           !cm_is_pageable(&job->flow->target->operand);
}

static cm_status move(const job *job, const cm_ranges *filter, size_t *moved)
{
    const cm_flow *flow = job->flow;
    cm_operand target = flow->target->operand,
               source = (flow->source ? flow->source : flow->target)->operand;
    source.shape.list.counts &= !flow->repeats;
    target.shape.list.counts &=
        !flow->repeats && !(flow->source && flow->source->part == flow->target->part);

    if (flow->queue && !job->queue &&
        (may_have_unseen_work(flow->target) || may_have_unseen_work(flow->source)))
        CM_TRY(cm_queue_synchronize(flow->queue));
    cm_route route = {&target, flow->source ? &source : NULL, flow->pattern, job->queue};
    cm_status status = filter ? cm_move_filtered(&route, filter, flow->only, moved)
                              : CM_PAUSED(cm_move(&route, (cm_span){0, *moved}));
    if (!job->queue || (status == CM_OK && cm_is_pageable(&target)))
        return status; /* it has finished already */
    /* A filtered move counts as a write of the bytes between its runs too, and so replaces their
     * uses. Accesses to those may have been released during the pause. */
    if (filter && is_left_queued(job))
        status = cm_first_failure(status, order(job));
    if (status == CM_OK)
        status = is_left_queued(job) ? record(job) : cm_queue_synchronize(job->queue);
    if (status != CM_OK)
        record_failure(job);
    return status;
}

static cm_status move_watched(const job *job, const cm_ranges *filter, size_t *moved)
{
    const cm_flow *flow = job->flow;
    cm_block *block = flow->target->block;
    const cm_shape *shape = &flow->target->operand.shape;
    cm_grid bytes = cm_shape_footprint(shape);
    cm_excuse *excuse = cm_look_before_write(block, &bytes, cm_focus(shape->bounds, shape->size));
    cm_status status = move(job, filter, moved);
    if (status != CM_OK)
        cm_watch_end_excuse(block->watch, excuse);
    else if (!flow->source && flow->pattern->size == 1 && cm_shape_is_dense(shape))
        cm_look_after_fill(block, excuse, flow->pattern->bytes[0]);
    else
        cm_look_after_write(block, excuse, job->queue);
    return status;
}

static cm_status run(const cm_flow *flow, const cm_ranges *filter, size_t *moved)
{
    job job; /* too large to zero */
    job.flow = flow;
    job.count = 0;
    cm_queue service;
    CM_TRY(choose_queue(&job, &service));
    job.blocks = !is_left_queued(&job);
    find_touches(&job, filter);
    if (flow->waiter) {
        if (flow->waiter->may_restart && flow->waiter->awaited.count > 0)
            return CM_AGAIN;
        flow->waiter->may_restart = false;
    }
    CM_TRY(order(&job));
    const cm_block *block = flow->target->block;
    return (block && block->watch ? move_watched : move)(&job, filter, moved);
}

static cm_endpoint portion_of(const cm_endpoint *whole, size_t start, size_t size)
{
    cm_endpoint portion = *whole;
    cm_span rest = whole->operand.shape.bounds;
    rest.start += start;
    portion.operand.shape = cm_shape_of(cm_span_head(rest, size));
    return portion;
}

/* Powers of two make the portions of a block's successive owners end at the same offsets. */
static cm_status run_in_portions(const cm_flow *flow, const cm_ranges *filter, size_t *moved)
{
    size_t total = flow->target->operand.shape.size, size = SHORTEST_PORTION;
    while (size * MOST_PORTIONS < total)
        size *= 2;
    *moved = 0;
    for (size_t start = 0; start < total; start += size) {
        cm_endpoint target = portion_of(flow->target, start, size),
                    source = portion_of(flow->source, start, size);
        if (filter && !cm_ranges_find(filter, source.operand.shape.bounds, flow->only))
            continue;
        cm_flow portion = *flow;
        portion.target = &target;
        portion.source = &source;
        size_t bytes = target.operand.shape.size;
        CM_TRY(run(&portion, filter, &bytes));
        *moved += bytes;
    }
    return CM_OK;
}

static cm_status run_and_count(const cm_flow *flow, const cm_ranges *filter, const cm_part *part)
{
    const cm_operand *target = &flow->target->operand,
                     *source = flow->source ? &flow->source->operand : NULL;
    cm_buffer *owner = part->storage->owner;
    size_t moved = target->shape.size;
    bool waits = flow->waits || !flow->queue || cm_is_pageable(target) || cm_is_pageable(source);
    uint64_t start = waits ? cm_nanoseconds() : 0;
    if (flow->waiter)
        flow->waiter->row = owner->traffic.row;
    cm_backend->begin_trace(*owner->name ? owner->name : "(unnamed)");
    cm_status status = (flow->in_portions ? run_in_portions : run)(flow, filter, &moved);
    cm_backend->end_trace();
    if (waits)
        cm_traffic_waited(owner->traffic.row, start);
    if (status == CM_OK && source)
        cm_traffic_moved(&owner->traffic, &target->place, &source->place, part->shape.bounds,
                         moved);
    return status;
}

cm_status cm_flow_run(const cm_flow *flow)
{
    const cm_ranges *filter = NULL;
    if (flow->only) {
        const cm_ranges *ranges = &flow->source->part->storage->ranges;
        cm_states present =
            cm_ranges_find(ranges, flow->source->operand.shape.bounds, CM_ANY_STATE);
        if (present && !(present & flow->only))
            return CM_OK;
        filter = present & ~flow->only ? ranges : NULL;
    }
    const cm_part *part = flow->uncounted ? NULL : accountable(flow);
    size_t size = flow->target->operand.shape.size;
    return part ? run_and_count(flow, filter, part) : run(flow, filter, &size);
}

/* Picking sparse rows apart costs more than taking them all from the side that has them all. */
static cm_side first_side(const cm_part *part, cm_side preferred)
{
    cm_storage *storage = part->storage;
    cm_side other = cm_other(preferred);
    if (!cm_side_block(storage, preferred))
        return other;
    bool only_other_has_all = !cm_shape_is_dense(&part->shape) &&
                              cm_is_stale(storage, preferred, part->shape.bounds) &&
                              !cm_is_stale(storage, other, part->shape.bounds);
    return only_other_has_all ? other : preferred;
}

static cm_status fetch_side(cm_flow flow, const cm_part *part, cm_side side, cm_states states)
{
    if (!cm_side_block(part->storage, side))
        return CM_OK;
    cm_endpoint source = cm_side_endpoint(part, side);
    flow.source = &source;
    flow.only = states;
    return cm_flow_run(&flow);
}

cm_status cm_flow_fetch(cm_flow flow, const cm_part *part, cm_side preferred)
{
    cm_storage *storage = part->storage;
    cm_side first = first_side(part, preferred);
    cm_states held = cm_current_on(storage, first), stale = cm_stale_on(storage, first);
    if (!cm_ranges_find(&storage->ranges, part->shape.bounds, stale)) {
        /* Telling the unwritten records of a list in a buffer apart would block. */
        return fetch_side(flow, part, first, part->list_storage ? CM_ANY_STATE : held);
    }
    CM_TRY(fetch_side(flow, part, first, held));
    return fetch_side(flow, part, cm_other(first), stale);
}
