/* Submitting an operation, in three steps:
 *
 * 1. begin(), under the lock: describe it, wait for its turn, refuse it or admit it.
 * 2. run(), with no lock: get memory, order the stream, fetch what is stale, and do the work.
 * 3. end(), under the lock: note the pending work and the new states, and make way for others.
 *
 * All that can fail for lack of memory comes before the first byte moves. An operation with nothing
 * to do in the second step, such as a swap, ends within the first. */
#include "core/submit.h"

#include "base/clock.h"
#include "base/lock.h"
#include "check/check.h"
#include "core/borrow.h"
#include "core/capture.h"
#include "core/ending.h"
#include "core/spill.h"
#include "memory/budget.h"
#include "storage/fetch.h"
#include "storage/scalars.h"
#include "storage/sharing.h"
#include "storage/skips.h"

enum {
    /* After this many waits, the host keeps its bytes while it waits, or a busy writer could starve
     * it. */
    MOST_RESTARTS = 4,
    USES_PER_QUERY = 8
};

static const cm_queue *queue_of(const cm_operation *operation, const cm_use *use)
{
    return use->by_cpu || cm_is_captured(operation) ? NULL : operation->queue;
}

/* Checking mode would queue kernels of its own. */
static bool is_checked(const cm_operation *operation)
{
    return cm_checking() && !cm_is_captured(operation);
}

static bool joins(const cm_operation *operation)
{
    return operation->queue && operation->queue->joins;
}

/* A block may change hands in an exclusive use, so that is ordered and recorded for all of it. */
static const cm_footprint *touched_by(const cm_use *use)
{
    return use->is_exclusive ? &cm_all_bytes : &use->bytes;
}

/* The states that the use's outcome replaces, and the one that they get. */
static cm_states outcome_of(const cm_use *use, cm_states *replaced)
{
    cm_states state =
        use->outcome == CM_BECOMES_SYNCED ? CM_BOTH : cm_newer_on(use->storage, use->side);
    *replaced = use->outcome == CM_BECOMES_WRITTEN ? CM_NOWHERE : CM_ANY_STATE & ~state;
    return state;
}

/* ---- Step 1 ---- */

static void find_needs(cm_operation *operation, cm_use *use)
{
    const cm_storage *storage = use->storage;
    use->bounds = cm_grid_bounds(&use->bytes.grid);
    if (use->side == CM_NO_SIDE)
        return;
    cm_block *block = cm_used_block(storage, use->side);
    if (block && !cm_pending_precedes(&block->pending, queue_of(operation, use)))
        cm_pending_prune(&block->pending);
    use->is_stale =
        use->fetches && cm_has_states(storage, &use->bytes, cm_stale_on(storage, use->side));
    use->lacks_zeros =
        use->zeroes && !storage->exposed && cm_has_states(storage, &use->bytes, CM_NOWHERE);
    operation->needs_bytes |= use->is_stale || use->lacks_zeros;
    operation->needs_memory |= !block || (use->counts_skips && !cm_skips_have_count(storage)) ||
                               (use->gets_list_error && !cm_skips_have_error(storage));
    operation->needs_order |=
        use->mode != CM_NO_WORK && !cm_is_captured(operation) &&
        (!block || !cm_pending_precedes(&block->pending, queue_of(operation, use)));
}

/* Bytes that get their zeros on one side of a storage are then stale on the other. */
static void expect_zeros_from_other_side(const cm_operation *operation)
{
    CM_EACH_USE (use, operation)
        use->storage->zeroed_sides = 0;
    CM_EACH_USE (use, operation)
        use->storage->zeroed_sides |= use->lacks_zeros ? use->side : 0;
    CM_EACH_USE (use, operation)
        use->is_stale |= use->lacks_zeros && use->storage->zeroed_sides == (CM_HOST | CM_DEVICE);
}

static cm_status describe(cm_operation *operation)
{
    operation->use_count = 0;
    operation->has_work = operation->waits = operation->has_finished = operation->can_be_frugal =
        false;
    operation->needs_memory = operation->needs_order = operation->needs_bytes = false;
    CM_TRY(operation->stages->describe(operation));
    CM_TRY(cm_is_captured(operation) ? cm_capture_adapt(operation) : CM_OK);
    CM_EACH_USE (use, operation)
        find_needs(operation, use);
    if (operation->needs_bytes)
        expect_zeros_from_other_side(operation);
    return CM_OK;
}

/* Each change of a storage's ranges may need memory, unless it is of all the bytes. */
static cm_status reserve_changes(const cm_operation *operation, cm_use *use)
{
    cm_storage *storage = use->storage;
    cm_states replaced = 0;
    if (use->outcome != CM_STAYS)
        outcome_of(use, &replaced);
    if (operation->needs_bytes && (replaced || use->is_stale || use->lacks_zeros))
        replaced = CM_ANY_STATE; /* a fetch may undo what is so already */
    uint32_t spans =
        storage->ranges.states & replaced ? cm_count_spans_with(storage, &use->bytes, replaced) : 0;
    use->changes_state = use->outcome != CM_STAYS && spans > 0;

    uint32_t changes = use->resizes;
    if (use->bytes.boxes || !cm_ranges_is_whole(&storage->ranges, use->bounds))
        changes += spans * (use->is_stale + use->lacks_zeros + use->changes_state);
    CM_TRY(changes > 0 ? cm_ranges_reserve(&storage->ranges, changes) : CM_OK);
    use->reserved = changes;
    return CM_OK;
}

static cm_status admit(cm_operation *operation, cm_use *use)
{
    if (use->is_exclusive || cm_use_changes_bytes(use))
        use->storage->scalar = 0;
    if (cm_use_writes(use) && !use->keeps_values)
        CM_TRY(cm_sharing_allow_write(use->storage));
    if (use->storage->access_count > 0 && !use->is_exclusive)
        CM_TRY(cm_use_allow_beside_accesses(use, operation->queue));
    CM_TRY(reserve_changes(operation, use));
    if (!use->intent)
        return CM_OK;
    if (!(use->open = cm_open_add(use->storage, use->bytes.grid, use->intent, operation->queue)))
        return CM_ERROR_HOST_MEMORY;
    return operation->queue && !use->fetches ? cm_open_keep_old_states(use->open) : CM_OK;
}

static cm_status admit_all(cm_operation *operation)
{
    CM_EACH_USE (use, operation) {
        operation->failed_use = (size_t)(use - operation->uses);
        CM_TRY(admit(operation, use));
    }
    operation->failed_use = CM_NO_CULPRIT;
    return CM_OK;
}

/* The events that the uses of the calling thread, or else those of the stream, must wait for. */
static void collect(const cm_operation *operation, bool by_cpu, cm_events *events)
{
    CM_EACH_USE (use, operation) {
        const cm_block *block =
            use->mode == CM_NO_WORK ? NULL : cm_used_block(use->storage, use->side);
        if (block && use->by_cpu == by_cpu)
            cm_pending_collect(&block->pending, touched_by(use), use->mode == CM_WRITES,
                               queue_of(operation, use), events);
    }
}

/* Another stream's work keeps a block off the fast path until it is known to have finished. One
 * wait for it is enough, so nothing would ever find that out. */
static void collect_query(const cm_operation *operation, cm_events *events)
{
    cm_event *latest = NULL;
    CM_EACH_USE (use, operation) {
        const cm_block *block = cm_used_block(use->storage, CM_DEVICE);
        if (block && use->side == CM_DEVICE && queue_of(operation, use))
            latest = cm_pending_latest_elsewhere(&block->pending, operation->queue, latest);
    }
    if (latest && ++latest->later_uses % USES_PER_QUERY == 0)
        cm_events_add(events, latest, true);
}

/* The kernels whose results the calling thread is going to download. */
static void collect_for_downloads(const cm_operation *operation, cm_events *events)
{
    CM_EACH_USE (use, operation) {
        if (!use->by_cpu || !use->is_stale)
            continue;
        const cm_storage *storage = use->storage;
        cm_span rest = use->bounds, run;
        if (!cm_ranges_next(&storage->ranges, &rest, cm_stale_on(storage, use->side), &run))
            continue;
        cm_footprint bytes = cm_footprint_of(run);
        cm_pending_collect(&cm_side_block(storage, cm_other(use->side))->pending, &bytes, false,
                           NULL, events);
    }
}

/* ---- Step 3 ---- */

static bool is_recorded(const cm_use *use)
{
    return use->mode != CM_NO_WORK && !use->by_cpu && !use->intent;
}

static bool queues_work(const cm_operation *operation)
{
    if (cm_is_captured(operation))
        return false;
    CM_EACH_USE (use, operation)
        if (is_recorded(use))
            return true;
    return cm_list_first(&operation->temporaries);
}

static void note_work(const cm_operation *operation, cm_event *event)
{
    cm_event_number(event);
    CM_EACH_USE (use, operation) {
        const cm_storage *storage = use->storage;
        if (is_recorded(use))
            cm_block_add_work(cm_use_block(use), touched_by(use), use->mode == CM_WRITES, event,
                              operation->ordered_at);
        if (use->counts_skips)
            cm_block_add_work(storage->owner->skip_count, &cm_all_bytes, false, event, 0);
        if (use->gets_list_error)
            cm_block_add_work(storage->list_error, &cm_all_bytes, false, event, 0);
    }
    const cm_link *blocks = &operation->temporaries;
    for (cm_link *link = cm_list_first(blocks); link; link = cm_list_next(blocks, link))
        cm_block_add_work(CM_OWNER(link, cm_block, link), &cm_all_bytes, true, event, UINT64_MAX);
    cm_event_drop(event);
}

static void commit(cm_operation *operation)
{
    CM_EACH_USE (use, operation) {
        if (use->open) {
            use->open->ordered_at = operation->ordered_at;
            use->open->is_launch = operation->is_launch;
        }
        if (use->open && use->side == CM_DEVICE)
            cm_scalar_note_access(use->open);
        if (!use->changes_state)
            continue;
        cm_states replaced, state = outcome_of(use, &replaced);
        cm_set_states(&use->storage->ranges, &use->bytes, replaced, state);
    }
    if (operation->stages->commit)
        operation->stages->commit(operation);
}

/* Takes back what admitting got. The accesses of an operation that has succeeded stay open. */
static void dismiss(cm_operation *operation, cm_status status)
{
    CM_EACH_USE (use, operation) {
        if (use->reserved)
            cm_ranges_unreserve(&use->storage->ranges, use->reserved);
        if (use->open && status != CM_OK)
            cm_open_remove(use->open);
    }
}

static void count_wait(cm_operation *operation)
{
    if (operation->waited > 0 && operation->use_count > 0)
        cm_traffic_waited(&operation->uses->storage->owner->traffic, operation->waited);
    operation->waited = 0;
}

static void finish(cm_operation *operation, cm_status status)
{
    if (cm_has_budget())
        cm_spill_note(operation, status);
    dismiss(operation, status);
    cm_operation_leave(operation);
    cm_announce_change();
}

/* ---- The three steps ---- */

static bool is_idle(const cm_operation *operation)
{
    return !(operation->has_work || operation->needs_memory || operation->needs_order ||
             operation->needs_bytes || cm_checking() || cm_has_budget() ||
             cm_is_captured(operation) || queues_work(operation));
}

/* With the lock held. */
static cm_status try_to_enter(cm_operation *operation)
{
    CM_TRY(describe(operation));
    return cm_operation_must_wait(operation) ? CM_MUST_WAIT : admit_all(operation);
}

/* The host waits for kernels with none of its uses in place, so that even calls on the same bytes
 * can go on meanwhile. That is CM_AGAIN, with the events in `awaited`. */
static cm_status begin(cm_operation *operation, cm_events *awaited, bool *has_ended)
{
    cm_status status;
    cm_lock();
    while (operation->shortage >= CM_ALONE && cm_operation_that_is_alone() != operation) {
        if (cm_operation_that_is_alone())
            cm_await_change();
        else
            cm_operation_set_alone(operation);
    }
    while ((status = try_to_enter(operation)) == CM_MUST_WAIT) {
        dismiss(operation, status);
        cm_operation_wait(operation);
    }
    if (operation->is_waiting) /* others may have been waiting behind it */
        cm_announce_change();
    operation->is_waiting = false;
    count_wait(operation);

    if (status == CM_OK && (operation->needs_order || operation->needs_bytes) &&
        operation->restarts < MOST_RESTARTS) {
        collect_for_downloads(operation, awaited);
        collect(operation, true, awaited);
        status = cm_events_are_empty(awaited) ? CM_OK : CM_AGAIN;
    }
    *has_ended = status != CM_OK || is_idle(operation);
    if (*has_ended && status == CM_OK)
        commit(operation);
    if (*has_ended)
        dismiss(operation, status);
    else
        cm_operation_enter(operation);
    cm_unlock();
    return status;
}

static cm_status get_memory(cm_operation *operation)
{
    CM_EACH_USE (use, operation) {
        operation->failed_use = (size_t)(use - operation->uses);
        if (use->side != CM_NO_SIDE)
            CM_TRY(cm_ensure_side(use->storage, use->side, queue_of(operation, use)));
        if (use->counts_skips)
            CM_TRY(cm_skips_ensure_count(use->storage, operation->queue));
        if (use->gets_list_error)
            CM_TRY(cm_skips_ensure_error(use->storage, operation->queue));
    }
    operation->failed_use = CM_NO_CULPRIT;
    return CM_OK;
}

static cm_status order(cm_operation *operation)
{
    cm_events for_cpu, for_stream;
    cm_events_init(&for_cpu);
    cm_events_init(&for_stream);
    cm_lock();
    collect(operation, true, &for_cpu);
    collect(operation, false, &for_stream);
    collect_query(operation, &for_stream);
    operation->ordered_at = cm_event_clock();
    cm_unlock();
    cm_status status = cm_events_await(&for_cpu, NULL);
    return cm_first_failure(status, cm_events_await(&for_stream, operation->queue));
}

static cm_status bring_up_to_date(const cm_use *use, cm_span span, const cm_queue *queue)
{
    cm_storage *storage = use->storage;
    if (use->lacks_zeros) {
        cm_states stale = use->is_stale ? cm_stale_on(storage, use->side) : 0;
        CM_TRY(cm_zero_unwritten(storage, use->side, span, stale, queue));
        cm_lock();
        cm_ranges_set(&storage->ranges, span, CM_NOWHERE, cm_newer_on(storage, use->side));
        cm_unlock();
    }
    return use->is_stale ? cm_fetch(storage, use->side, span, queue) : CM_OK;
}

static cm_status fetch(cm_operation *operation)
{
    CM_EACH_USE (use, operation) {
        size_t count;
        operation->failed_use = (size_t)(use - operation->uses);
        for (const cm_span *span = cm_footprint_spans(&use->bytes, &use->bounds, &count);
             (use->is_stale || use->lacks_zeros) && count-- > 0; span++)
            CM_TRY(bring_up_to_date(use, *span, queue_of(operation, use)));
    }
    operation->failed_use = CM_NO_CULPRIT;
    return CM_OK;
}

/* Staging memory is left out: it comes idle, and is another block each time. */
static void name_touches(const cm_operation *operation, cm_step_list *list)
{
    cm_step_list_begin_touches(list);
    cm_lock();
    CM_EACH_USE (use, operation)
        if (is_recorded(use))
            cm_touch_side(list, use->storage, use->side, &touched_by(use)->grid,
                          use->mode == CM_WRITES);
    cm_unlock();
    const cm_link *blocks = &operation->temporaries;
    for (cm_link *link = cm_list_first(blocks); link; link = cm_list_next(blocks, link)) {
        const cm_block *block = CM_OWNER(link, cm_block, link);
        if (block->kind != CM_BLOCK_STAGING)
            cm_step_list_touch(list, block->place.address, &cm_all_bytes.grid, true, NULL);
    }
}

static cm_status work(cm_operation *operation)
{
    if (!joins(operation))
        return operation->stages->work(operation);
    cm_step_list *list = cm_current_frame.list;
    name_touches(operation, list);
    cm_status status = operation->stages->work(operation);
    cm_step_list_end_touches(list);
    return status;
}

static cm_status run(cm_operation *operation)
{
    const cm_stages *stages = operation->stages;
    CM_TRY(operation->needs_memory ? get_memory(operation) : CM_OK);
    CM_TRY(cm_is_captured(operation) ? cm_capture_hold(operation) : CM_OK);
    CM_TRY(is_checked(operation) ? cm_check_before(operation) : CM_OK);
    CM_TRY(operation->needs_order ? order(operation) : CM_OK);
    CM_TRY(operation->has_work && stages->prepare ? stages->prepare(operation) : CM_OK);
    CM_TRY(operation->needs_bytes ? fetch(operation) : CM_OK);
    operation->has_begun_work = true;
    CM_TRY(operation->has_work && stages->work ? work(operation) : CM_OK);
    if (operation->waits && !operation->has_finished) {
        CM_TRY(cm_queue_synchronize(operation->queue));
        operation->has_finished = true;
    }
    return CM_OK;
}

/* Work that failed may have been queued in part, on any device. */
static cm_status mark_work(cm_operation *operation, cm_status status, cm_event **event)
{
    *event = NULL;
    if ((status == CM_ERROR_DEVICE && !cm_is_captured(operation)) ||
        (status != CM_OK && operation->has_begun_work && queues_work(operation)))
        *event = &cm_unknown_work;
    else if (status == CM_OK && !operation->has_finished && queues_work(operation))
        status = cm_event_record(operation->queue, event);
    if (status != CM_OK && operation->stages->undo)
        operation->stages->undo(operation);
    return status;
}

/* With the lock held. */
static bool is_in_reach(const cm_operation *operation)
{
    CM_EACH_USE (use, operation)
        if (cm_is_in_reach(use->storage))
            return true;
    return false;
}

static cm_status end(cm_operation *operation, cm_status status)
{
    cm_event *event;
    status = mark_work(operation, status, &event);

    /* Under a budget, an operation that waits to run alone counts on this one's temporaries. */
    bool ends_later = cm_checking() || cm_has_budget();
    cm_lock();
    bool must_flush = joins(operation) && is_in_reach(operation);
    if (event)
        note_work(operation, event);
    count_wait(operation);
    if (status == CM_OK)
        commit(operation);
    if (!ends_later)
        finish(operation, status);
    cm_unlock();

    if (must_flush)
        cm_flush(NULL, CM_CUT_OTHER_WORK);
    if (is_checked(operation))
        cm_check_after(operation, status);
    cm_give_back_borrowed(operation);
    if (ends_later) {
        cm_lock();
        finish(operation, status);
        cm_unlock();
    }
    return status;
}

/* Whether the calling thread may block, which the report counts. */
static bool blocks(const cm_operation *operation)
{
    CM_EACH_USE (use, operation)
        if (use->by_cpu || (use->is_stale && use->storage->flags & CM_BUFFER_PAGEABLE))
            return true;
    return operation->waits;
}

static cm_status attempt(cm_operation *operation)
{
    operation->failed_use = operation->failed_part = CM_NO_CULPRIT;
    operation->has_begun_work = operation->can_be_frugal = false;
    CM_TRY(operation->stages->resolve ? operation->stages->resolve(operation) : CM_OK);

    cm_events awaited;
    bool has_ended;
    cm_events_init(&awaited);
    cm_status status = begin(operation, &awaited, &has_ended);
    if (has_ended && cm_events_are_empty(&awaited)) {
        if (cm_list_first(&operation->retired))
            cm_give_back_borrowed(operation);
        return status;
    }

    uint64_t start = has_ended || blocks(operation) ? cm_nanoseconds() : 0;
    status = has_ended ? cm_events_await(&awaited, NULL) : run(operation);
    operation->waited = start ? cm_nanoseconds() - start : 0;
    if (!has_ended)
        return end(operation, status);
    operation->restarts++;
    return status == CM_OK ? CM_AGAIN : status;
}

/* Raises the operation's shortage, if another attempt may get by with the memory that there is. */
static bool tries_harder(cm_operation *operation, cm_status status)
{
    if (!cm_is_out_of_memory(status))
        return false;
    if (cm_has_deferred_ends && operation->shortage < CM_ALONE) {
        cm_tidy();
        return true;
    }
    if (operation->shortage == CM_NO_SHORTAGE && operation->can_be_frugal) {
        operation->shortage = CM_FRUGAL;
        return true;
    }
    if (status != CM_ERROR_DEVICE_MEMORY || !cm_has_budget() ||
        operation->shortage == CM_ALL_SPILLED)
        return false;
    cm_lock(); /* others look at an operation that is alone */
    operation->shortage = operation->shortage < CM_ALONE ? CM_ALONE : CM_ALL_SPILLED;
    cm_unlock();
    return operation->shortage == CM_ALONE || cm_spill_all();
}

cm_status cm_submit(cm_operation *operation)
{
    cm_status status;
    do
        status = attempt(operation);
    while (status == CM_AGAIN || tries_harder(operation, status));

    if (operation->shortage >= CM_ALONE) {
        cm_lock();
        if (cm_operation_that_is_alone() == operation)
            cm_operation_set_alone(NULL);
        cm_unlock();
    }
    if (status == CM_OK && operation->queue && !cm_is_captured(operation) && cm_has_budget())
        cm_spill_look_ahead(operation->queue->device);
    return status;
}
