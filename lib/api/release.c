/* Ending accesses. On the device, an access becomes a queued use. */
#include "coherence/cancel.h"
#include "coherence/check.h"
#include "coherence/idle.h"
#include "coherence/write_back.h"
#include "storage/life.h"
#include "storage/locks.h"

/* The event that the accesses of one stream share. */
typedef struct closing {
    uint64_t stream_id; /* CM_ANY_STREAM until there is one */
    bool reachable;
    bool cancels;
    bool has_device_access; /* so this is no host function, which may not call the back end */
    cm_stamp stamp;
} closing;

static cm_status mark_stream(closing *closing, const cm_queue *acquired)
{
    cm_stamp_end(&closing->stamp);
    closing->stream_id = acquired->id;
    return cm_stamp_begin_if_reachable(&closing->stamp, acquired, &closing->reachable);
}

static cm_status record(cm_storage *storage, const cm_open *open, closing *closing)
{
    cm_status status =
        closing->stream_id == open->queue.id ? CM_OK : mark_stream(closing, &open->queue);
    return cm_first_failure(status,
                            cm_uses_add(&cm_side_block(storage, CM_DEVICE)->uses, &open->bytes,
                                        cm_intent_writes(open->intent), &closing->stamp));
}

/* Later accesses get a later event: other threads may record theirs while the check pauses. */
static cm_status check(cm_storage *storage, cm_open *open, closing *closing, cm_status status)
{
    bool verifiable = status == CM_OK && (open->side == CM_HOST || closing->reachable);
    closing->stream_id = CM_ANY_STREAM;
    if (status == CM_OK && !verifiable && !cm_stream_is_default(open->queue.stream))
        status = cm_fail(CM_ERROR_CHECK, "the stream was destroyed before the release");
    return cm_first_failure(status, cm_check_access_ended(storage, open, verifiable));
}

static inline cm_storage *storage_at(const void *accesses, size_t i)
{
    return (cm_storage *)(uintptr_t)((const cm_access *)accesses)[i].private_[0];
}

static cm_status end_access(cm_storage *storage, uint64_t ticket, closing *closing)
{
    cm_open *open = cm_opens_redeem(storage, ticket);
    if (!open)
        return cm_fail(CM_ERROR_INVALID, "the access was already released");
    closing->has_device_access |= open->side == CM_DEVICE;
    cm_status status = open->side == CM_DEVICE ? record(storage, open, closing) : CM_OK;
    if (closing->cancels)
        status = cm_first_failure(status, cm_cancel(storage, open));
    if (cm_checking())
        status = check(storage, open, closing, status);
    cm_opens_remove(storage, open);
    return status == CM_OK && storage->open_count == 0 ? cm_write_back_require_complete(storage)
                                                       : status;
}

/* Ending a storage may call on_free, which must find no lock held. */
static void unlock_and_end_orphans(cm_locks *locks, bool may_call_backend)
{
    size_t orphans = 0;
    for (size_t i = 0; i < locks->count; i++) {
        cm_storage *storage = locks->storages[i];
        if ((may_call_backend && cm_write_back_is_due(storage)) || cm_storage_is_over(storage)) {
            locks->storages[i] = locks->storages[orphans];
            locks->storages[orphans++] = storage;
        }
    }
    cm_locks_release(locks);
    for (size_t i = 0; i < orphans; i++)
        (may_call_backend ? cm_end_orphan : cm_storage_postpone_end)(locks->storages[i]);
}

/* All locks are held while the event is recorded, so each storage sees its uses in order. */
static cm_status release_all(cm_access *accesses, size_t count, bool cancels, const char *function)
{
    CM_TRY(cm_blame(cm_require_no_fork(), function, NULL));
    cm_status status = CM_OK;
    if (!cancels && cm_idle_release(accesses, count, function, &status))
        return status;
    cm_storage *locked[count];
    cm_locks locks;
    locks.storages = locked;
    cm_locks_take(&locks, storage_at, accesses, count);
    cm_locks_allow_pauses(&locks);

    closing closing = {.stream_id = CM_ANY_STREAM, .cancels = cancels};
    bool has_orphans = false;
    for (size_t i = 0; i < count; i++) {
        cm_storage *storage = storage_at(accesses, i);
        if (storage) {
            cm_status ended = end_access(storage, accesses[i].private_[1], &closing);
            if (ended != CM_OK && status == CM_OK)
                status = cm_blame(ended, function, cm_name_of(storage->owner));
            has_orphans |= storage->orphaned;
        }
        accesses[i] = (cm_access){0};
    }
    cm_held_locks = NULL;
    if (has_orphans)
        unlock_and_end_orphans(&locks, closing.has_device_access);
    else
        cm_locks_release(&locks);
    cm_stamp_end(&closing.stamp);
    return status;
}

cm_status cm_release(cm_access *access)
{
    if (!access)
        return cm_blame(cm_require(access), __func__, NULL);
    if (storage_at(access, 0) && (cm_forked || !cm_idle_release_host(access)))
        return release_all(access, 1, false, __func__);
    *access = (cm_access){0};
    return CM_OK;
}

static inline cm_status end_all(cm_access *accesses, size_t count, bool cancels,
                                const char *function)
{
    if (count == 0)
        return CM_OK;
    cm_status status = cm_first_failure(cm_require_count(count), cm_require(accesses));
    return status == CM_OK ? release_all(accesses, count, cancels, function)
                           : cm_blame(status, function, NULL);
}

cm_status cm_release_all(cm_access *accesses, size_t count)
{
    return end_all(accesses, count, false, __func__);
}

cm_status cm_cancel_all(cm_access *accesses, size_t count)
{
    return end_all(accesses, count, true, __func__);
}
