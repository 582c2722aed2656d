#include "batch/fast_run.h"

#include "base/lock.h"
#include "batch/launches.h"
#include "core/fast_path.h"
#include "core/submit.h"
#include "memory/cache.h"

#include <stdlib.h>

enum {
    /* With more buffers, the run counts as using each whole, which is far quicker to note. */
    MOST_EXACT = 64,
    MOST_TOUCHED = 32
};

/* All that a run needs to know of one buffer, kept close together. */
typedef struct cm_plan_root {
    cm_buffer *buffer;
    size_t least_size, most_size;
    size_t written; /* bytes */
    uint32_t member;
    uint16_t slots[CM_USAGES], slot_count;
} cm_plan_root;

static cm_plan_root root_of(const cm_batch *batch, const cm_member *member)
{
    bool is_whole = member->whole_in != CM_NO_NUMBER;
    cm_plan_root root = {member->buffer, is_whole ? member->window.end : 0,
                         is_whole ? member->window.end : SIZE_MAX, .member = member->root};
    for (cm_usage usage = 0; usage < CM_USAGES; usage++) {
        if (member->groups[usage] == CM_NO_NUMBER)
            continue;
        const cm_group *group = &batch->groups.items[member->groups[usage]];
        root.least_size = cm_max(root.least_size, group->needed);
        root.written += cm_usage_writes(usage) ? group->moved : 0;
        root.slots[root.slot_count++] = (uint16_t)group->slot;
    }
    return root;
}

cm_status cm_plan_list_roots(cm_plan *plan)
{
    const cm_batch *batch = &plan->batch;
    bool writes_once =
        !batch->has_first_round && plan->table.rounds.count == 1 + !!batch->saved_size;
    if (!writes_once || batch->has_index_buffers || batch->slot_count > UINT16_MAX)
        return CM_OK;
    if (!CM_RESERVE(plan->roots, batch->members.count))
        return CM_ERROR_HOST_MEMORY;
    CM_EACH (member, batch->members)
        if (member->buffer->root == member->buffer)
            plan->roots.items[plan->roots.count++] = root_of(batch, member);
    return CM_OK;
}

/* A buffer that the host has read or written since the last run, in bytes that the plan uses. */
typedef struct touched_root {
    const cm_plan_root *root;
    uint32_t reserved; /* changes of its ranges */
} touched_root;

typedef struct quick_run {
    const cm_plan *plan;
    cm_launches launches;
    const cm_queue *queue;
    cm_step_list *list;
    cm_block *temporary;
    touched_root touched[MOST_TOUCHED];
    size_t touched_count;
    bool must_fetch;
} quick_run;

static bool is_exact(const quick_run *run)
{
    return run->plan->roots.count <= MOST_EXACT;
}

static const cm_footprint *bytes_of(const cm_batch *batch, const cm_plan_root *root, cm_usage usage)
{
    uint32_t group = batch->members.items[root->member].groups[usage];
    return group == CM_NO_NUMBER ? NULL : &batch->groups.items[group].bytes;
}

/* What some bytes need for a run, from least to most. */
typedef enum need {
    NOTHING,
    NEW_STATE,
    FETCH,
    OPERATION
} need;

/* With the lock held. A run uploads neither what it overwrites, nor a source of which the device
 * has nothing. */
static need need_of(const cm_storage *storage, const cm_footprint *bytes, cm_usage usage)
{
    if (cm_has_states(storage, bytes, CM_NOWHERE))
        return OPERATION;
    if (!cm_has_states(storage, bytes, CM_HOST_ONLY))
        return cm_usage_writes(usage) && cm_has_states(storage, bytes, CM_BOTH) ? NEW_STATE
                                                                                : NOTHING;
    bool has_some = cm_has_states(storage, bytes, CM_DEVICE_ONLY | CM_BOTH);
    return usage != CM_USAGE_OVERWRITTEN && has_some ? FETCH : OPERATION;
}

/* With the lock held. */
static need most_need_of(const quick_run *run, const cm_plan_root *root, const cm_storage *storage)
{
    size_t size = storage->ranges.size;
    if (!cm_is_unattended(storage, storage->device_block, run->queue) || cm_is_in_reach(storage) ||
        storage->device != run->queue->device || size < root->least_size || size > root->most_size)
        return OPERATION;
    need most = NOTHING;
    for (cm_usage usage = 0; storage->ranges.states != CM_DEVICE_ONLY && usage < CM_USAGES;
         usage++) {
        const cm_footprint *bytes = bytes_of(run->launches.batch, root, usage);
        most = bytes ? (need)cm_max(most, need_of(storage, bytes, usage)) : most;
    }
    return most;
}

/* With the lock held. If a fetch is all that the run lacks, it sets `must_fetch`. */
static bool fill_slots(quick_run *run)
{
    const cm_batch *batch = run->launches.batch;
    char **slots = run->launches.slots;
    bool must_fetch = false;
    run->touched_count = 0;
    CM_EACH (root, run->plan->roots) {
        const cm_storage *storage = root->buffer->storage;
        need most = most_need_of(run, root, storage);
        if (most != NOTHING) {
            if (most == OPERATION || is_exact(run) || run->touched_count == MOST_TOUCHED)
                return false;
            run->touched[run->touched_count++] = (touched_root){root, 0};
            must_fetch |= most == FETCH;
        }
        for (uint16_t i = 0; i < root->slot_count; i++)
            slots[root->slots[i]] = storage->device_block->place.mapped;
    }
    if ((run->must_fetch = must_fetch))
        return false;
    CM_EACH (entry, batch->long_copies) {
        const cm_end *target = &(*entry)->ends[CM_TARGET];
        slots[target->slot] = slots[batch->groups.items[target->group].slot];
    }
    cm_launches_point_to_saved(&run->launches);
    return true;
}

/* With the lock held. */
static void name_touches(const quick_run *run)
{
    const cm_batch *batch = run->launches.batch;
    cm_step_list_begin_touches(run->list);
    for (size_t i = 0; i < batch->groups.count; i++) {
        const cm_group *group = &batch->groups.items[i];
        cm_touch_side(run->list, cm_group_storage(batch, i), CM_DEVICE, &group->bytes.grid,
                      cm_usage_writes(group->usage));
    }
    if (run->temporary)
        cm_step_list_touch(run->list, run->temporary->place.address, &cm_all_bytes.grid, true,
                           NULL);
}

/* With the lock held. Only the last launch writes targets, so after a failure the earlier ones do
 * no harm. Either way, `out` gets the event of those that were listed. */
static bool list_launches(const quick_run *run, cm_event **out)
{
    cm_event *event;
    if (is_exact(run))
        name_touches(run);
    for (size_t i = 0; i < cm_launch_count(run->launches.batch, run->launches.table); i++) {
        cm_table_call call;
        cm_launch_at(&run->launches, i, &call);
        const cm_queue *drafting = cm_step_list_drafting();
        if (cm_backend->run_table(drafting, &call.launch, call.slots, call.slot_count, false) !=
                CM_OK ||
            !(event = cm_step_list_add(run->list, drafting->draft, "run_table")))
            return false;
        cm_block_add_work(run->temporary, &cm_all_bytes, true, *out = event, 0);
    }
    return true;
}

/* With the lock held. */
static void note_work(const quick_run *run, cm_event *event)
{
    const cm_batch *batch = run->launches.batch;
    bool is_whole = !is_exact(run);
    for (size_t i = 0; !is_whole && i < batch->groups.count; i++) {
        const cm_group *group = &batch->groups.items[i];
        cm_block_add_work(cm_group_storage(batch, i)->device_block, &group->bytes,
                          cm_usage_writes(group->usage), event, 0);
    }
    size_t written = 0;
    CM_EACH (root, run->plan->roots) {
        cm_storage *storage = root->buffer->storage;
        cm_footprint all = cm_footprint_of(cm_whole(storage));
        if (is_whole)
            cm_block_add_work(storage->device_block, &all, root->written > 0, event, 0);
        if (root->written == 0)
            continue;
        if (storage->read_period)
            storage->scalar = 0;
        cm_traffic_count(&root->buffer->traffic, CM_COUNT_DEVICE_COPY_BYTES, root->written);
        written += root->written;
    }
    cm_total_add(CM_COUNT_DEVICE_COPY_BYTES, written);
}

/* With the lock held: gets the memory for change_states(). */
static bool reserve_changes(quick_run *run)
{
    for (touched_root *each = run->touched; each < run->touched + run->touched_count; each++) {
        cm_storage *storage = each->root->buffer->storage;
        uint32_t changes = 0;
        for (cm_usage usage = CM_USAGE_OVERWRITTEN; usage < CM_USAGES; usage++) {
            const cm_footprint *bytes = bytes_of(run->launches.batch, each->root, usage);
            changes += bytes ? cm_count_spans_with(storage, bytes, CM_BOTH) : 0;
        }
        if (cm_ranges_reserve(&storage->ranges, changes) != CM_OK)
            return false;
        each->reserved = changes;
    }
    return true;
}

/* With the lock held. If the run has joined, its synced targets become newer on the device. */
static void change_states(const quick_run *run, bool has_joined)
{
    for (const touched_root *each = run->touched; each < run->touched + run->touched_count;
         each++) {
        cm_ranges *ranges = &each->root->buffer->storage->ranges;
        for (cm_usage usage = CM_USAGE_OVERWRITTEN; has_joined && usage < CM_USAGES; usage++) {
            const cm_footprint *bytes = bytes_of(run->launches.batch, each->root, usage);
            if (bytes)
                cm_set_states(ranges, bytes, CM_BOTH, CM_DEVICE_ONLY);
        }
        cm_ranges_unreserve(ranges, each->reserved);
    }
}

static bool join(quick_run *run)
{
    const cm_batch *batch = run->launches.batch;
    if (!cm_step_list_make_room(run->list, cm_launch_count(batch, run->launches.table)))
        return false;
    cm_lock();
    cm_event *event = NULL;
    bool has_joined = fill_slots(run) && reserve_changes(run) && list_launches(run, &event);
    if (event)
        note_work(run, event);
    change_states(run, has_joined);
    cm_unlock();
    cm_step_list_end_touches(run->list);
    return has_joined;
}

/* Outside a step, or beside an open access, the work goes out before the call returns. */
static bool join_some_list(quick_run *run, cm_status *status)
{
    if (run->queue->joins) {
        run->list = cm_current_frame.list;
        bool has_joined = join(run);
        if (has_joined)
            cm_step_list_end_call(run->list);
        return has_joined;
    }
    cm_frame outer = cm_step_list_enter_own(run->queue);
    run->list = cm_current_frame.list;
    bool has_joined = run->list && join(run);
    *status = cm_step_list_leave_own(outer);
    if (has_joined && run->list != outer.list)
        cm_total_add(CM_COUNT_LAUNCHES, cm_launch_count(run->launches.batch, run->launches.table));
    return has_joined;
}

typedef struct fetch {
    cm_operation operation;
    const cm_batch *batch;
    const cm_plan_root *root;
} fetch;

/* It is a prefetch, and so does no harm if another thread makes the run fail after all. */
static cm_status describe_fetch(cm_operation *operation)
{
    const fetch *call = (fetch *)operation;
    cm_storage *storage = call->root->buffer->storage;
    for (cm_usage usage = 0; usage < CM_USAGES; usage++) {
        const cm_footprint *bytes = bytes_of(call->batch, call->root, usage);
        if (bytes && storage->ranges.size >= call->root->least_size &&
            need_of(storage, bytes, usage) == FETCH)
            cm_add_use(operation, storage, CM_DEVICE, *bytes, CM_NO_WORK)->fetches = true;
    }
    return CM_OK;
}

/* A failure leaves the run to its operation, which names the cause. */
static bool fetch_touched(const quick_run *run)
{
    static const cm_stages stages = {.describe = describe_fetch};
    for (const touched_root *each = run->touched; each < run->touched + run->touched_count;
         each++) {
        cm_use uses[CM_USAGES];
        fetch call = {{.stages = &stages, .queue = run->queue, .uses = uses},
                      run->launches.batch,
                      each->root};
        if (cm_submit(&call.operation) != CM_OK)
            return false;
    }
    return true;
}

bool cm_plan_run_quickly(const cm_plan *plan, cm_stream stream, cm_status *status)
{
    const cm_batch *batch = &plan->batch;
    cm_queue queue;
    if (plan->roots.count == 0 || !cm_has_fast_path() ||
        cm_identify_to_join(stream, batch->members.items->buffer, &queue) != CM_OK)
        return false;
    quick_run run = {plan, {batch, &plan->table, NULL, NULL}, .queue = &queue};
    size_t size = cm_temporary_size(batch);
    if (size > 0 &&
        cm_cache_take(CM_BLOCK_DEVICE, queue.device, size, &queue, &run.temporary) != CM_OK)
        return false;
    run.launches.temporary = size > 0 ? run.temporary->place.mapped : NULL;
    char *few[CM_MANY_SLOTS], **many = NULL;
    if (batch->slot_count > CM_MANY_SLOTS)
        many = cm_reallocate(NULL, batch->slot_count * sizeof *many);
    run.launches.slots = batch->slot_count > CM_MANY_SLOTS ? many : few;
    bool has_run = run.launches.slots &&
                   (size == 0 || cm_pending_await(&run.temporary->pending, &queue) == CM_OK) &&
                   (join_some_list(&run, status) ||
                    (run.must_fetch && fetch_touched(&run) && join_some_list(&run, status)));
    free(many);
    cm_cache_give(run.temporary);
    return has_run;
}
