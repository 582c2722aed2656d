/* Ending accesses. On the device, an access becomes pending work, and those of one stream share one
 * event. A host release calls nothing of the back end, since it may run in a stream's host
 * function. Only cancelling, which changes states, waits for another thread's operation. */
#include "base/lock.h"
#include "check/check.h"
#include "core/ending.h"
#include "storage/operation.h"

/* What one call has done so far. */
typedef struct release {
    const char *function;
    bool cancels;
    cm_status status;   /* the first failure */
    cm_storage *ending; /* storages that it must end */
} release;

static cm_open *record_of(const cm_access *access)
{
    return (cm_open *)(uintptr_t)access->private_[0];
}

/* The record, if the access is still open. */
static inline cm_open *find(const cm_access *access)
{
    cm_open *open = record_of(access);
    return open && atomic_load_explicit(&open->ticket, memory_order_relaxed) == access->private_[1]
               ? open
               : NULL;
}

static void note_failure(release *call, cm_status status, const cm_open *open)
{
    if (call->status == CM_OK)
        call->status = cm_publish(status, call->function, open ? open->storage->owner->name : NULL);
}

/* With the lock held: the access is over for the program, though it still keeps its bytes. */
static inline cm_open *redeem(release *call, cm_access *access, cm_event *event)
{
    cm_open *open = find(access);
    if (!open) {
        if (record_of(access))
            note_failure(call, cm_fail(CM_ERROR_INVALID, "the access was already released"), NULL);
        return NULL;
    }
    atomic_store_explicit(&open->ticket, access->private_[1] + 1, memory_order_relaxed);
    if (open->side == CM_HOST && call->cancels && open->intent == CM_OVERWRITE)
        note_failure(
            call,
            cm_fail(CM_ERROR_INVALID,
                    "a CM_OVERWRITE on the host cannot be cancelled; its bytes are undefined"),
            open);
    if (open->side == CM_HOST)
        return open;
    cm_pending_add(&cm_side_block(open->storage, CM_DEVICE)->pending, &open->bytes,
                   cm_intent_writes(open->intent), event, open->ordered_at);
    if (call->cancels)
        note_failure(call, cm_open_restore_old_states(open), open);
    return open;
}

static void let_go_of_dropped(release *call, const cm_open *last)
{
    cm_storage *storage = last->storage;
    if (storage->has_lost_writes && storage->access_count == 0)
        note_failure(
            call,
            cm_fail(CM_ERROR_INVALID,
                    "the buffer was dropped during a host access, so the memory that it wraps "
                    "lacks the latest bytes there; release before the last decref"),
            last);
    if (last->side == CM_HOST) {
        cm_storage_defer_end(storage);
    } else if (cm_ending_is_due(storage)) {
        storage->next_ending = call->ending;
        call->ending = storage;
    }
}

/* With the lock held. */
static inline void close_access(release *call, cm_open *open)
{
    cm_open_remove(open);
    if (open->storage->is_dropped)
        let_go_of_dropped(call, open);
}

/* If the stream has since been replaced, has begun to capture or is another thread's, its work is
 * out of reach. */
static cm_status mark_stream(const cm_queue *queue, cm_event **event)
{
    bool is_same;
    *event = &cm_unknown_work;
    CM_TRY(cm_backend->confirm(queue, &is_same));
    return is_same ? cm_event_record(queue, event) : CM_OK;
}

static void check_and_close(release *call, cm_open *const *opens, size_t count, bool reachable)
{
    size_t culprit = 0;
    cm_status status = cm_check_release(opens, count, reachable, &culprit);
    cm_lock();
    note_failure(call, status, opens[culprit]);
    for (size_t i = 0; i < count; i++)
        close_access(call, opens[i]);
    cm_unlock();
}

/* With the lock held. An operation that is under way counts on the states that it has seen. */
static bool must_wait_to_cancel(const cm_access *accesses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const cm_open *open = find(&accesses[i]);
        if (open && open->old_states & ~CM_DEVICE_ONLY &&
            cm_is_being_used(open->storage, open->bounds.span, false))
            return true;
    }
    return false;
}

/* Ends accesses that are all on the stream of `first`, or that need no event if that is NULL. */
static void end_group(release *call, cm_access *accesses, size_t count, const cm_open *first)
{
    cm_event *event = NULL;
    cm_status status = first ? mark_stream(&first->queue, &event) : CM_OK;
    cm_open *to_check[CM_MOST_CHECKED_RELEASES];
    size_t check_count = 0;

    cm_lock();
    while (call->cancels && must_wait_to_cancel(accesses, count))
        cm_await_change();
    if (status != CM_OK)
        note_failure(call, status, first);
    cm_event_number(event);
    for (cm_access *access = accesses; access < accesses + count; access++) {
        cm_open *open = redeem(call, access, event);
        if (open && !cm_checking())
            close_access(call, open);
        else if (open)
            to_check[check_count++] = open;
        *access = (cm_access){0};
    }
    cm_event_drop(event);
    cm_unlock();

    if (check_count > 0)
        check_and_close(call, to_check, check_count, event != &cm_unknown_work);
}

static inline const cm_open *find_on_device(const cm_access *access)
{
    const cm_open *open = find(access);
    return open && open->side == CM_DEVICE ? open : NULL;
}

/* How many accesses can share one event. `first` gets the first of them that is on the device. */
static inline size_t find_group(const cm_access *accesses, size_t count, const cm_open **first)
{
    *first = NULL;
    for (size_t i = 0; i < count; i++) {
        const cm_open *open = find_on_device(&accesses[i]);
        if (open && *first && open->queue.id != (*first)->queue.id)
            return i;
        *first = *first ? *first : open;
    }
    return count;
}

static inline cm_status end_all(cm_access *accesses, size_t count, bool cancels,
                                const char *function)
{
    CM_TRY(cm_publish(cm_require_no_fork(), function, NULL));
    release call = {function, cancels, CM_OK, NULL};
    for (size_t done = 0, size; done < count; done += size) {
        const cm_open *first;
        size = cm_checking() ? cm_min(count - done, CM_MOST_CHECKED_RELEASES) : count - done;
        size = find_group(accesses + done, size, &first);
        end_group(&call, accesses + done, size, first);
    }
    for (cm_storage *storage; (storage = call.ending);) {
        call.ending = storage->next_ending;
        cm_end_storage(storage);
    }
    return call.status;
}

__attribute__((flatten)) cm_status cm_release(cm_access *access)
{
    if (!access)
        return cm_publish(cm_require(access), __func__, NULL);
    if (record_of(access))
        return end_all(access, 1, false, __func__);
    *access = (cm_access){0};
    return CM_OK;
}

static cm_status require_list(const cm_access *accesses, size_t count)
{
    CM_TRY(cm_require_access_count(count));
    return count > 0 ? cm_require(accesses) : CM_OK;
}

__attribute__((flatten)) cm_status cm_release_all(cm_access *accesses, size_t count)
{
    CM_TRY(cm_publish(require_list(accesses, count), __func__, NULL));
    return end_all(accesses, count, false, __func__);
}

cm_status cm_cancel_all(cm_access *accesses, size_t count)
{
    CM_TRY(cm_publish(require_list(accesses, count), __func__, NULL));
    return end_all(accesses, count, true, __func__);
}
