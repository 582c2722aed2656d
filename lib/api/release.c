/* Ending accesses. On the device, an access becomes a queued use. */
#include "coherence/check.h"
#include "storage/life.h"
#include "storage/locks.h"
#include "storage/opens.h"

/* The event that the accesses of one stream share. */
typedef struct closing {
    bool made;
    uint64_t stream_id;
    cm_fence *fence;
    bool reachable;
} closing;

static cm_status make_fence(closing *closing, const cm_queue *acquired)
{
    cm_fence_drop(closing->fence);
    *closing = (struct closing){.made = true, .stream_id = acquired->id};
    cm_status status = cm_backend->confirm(acquired, &closing->reachable);
    if (status == CM_OK && closing->reachable)
        return cm_fence_record(acquired, &closing->fence);
    closing->fence = cm_fence_of_everything();
    return status;
}

static cm_status end_on_device(cm_storage *storage, const cm_open *open, closing *closing)
{
    cm_status status = CM_OK;
    if (!closing->made || closing->stream_id != open->queue.id)
        status = make_fence(closing, &open->queue);
    return cm_first_failure(status,
                            cm_uses_add(&cm_side_block(storage, CM_DEVICE)->uses, &open->bytes,
                                        cm_intent_writes(open->intent), closing->fence));
}

static cm_storage *storage_of(const cm_access *access)
{
    return (cm_storage *)(uintptr_t)access->private_[0];
}

static inline cm_status end_access(const cm_access *access, closing *closing)
{
    cm_storage *storage = storage_of(access);
    cm_open *open = cm_opens_find(storage, access->private_[1]);
    if (!open)
        return cm_fail(CM_ERROR_INVALID, "the access was already released");
    cm_status status = open->side == CM_DEVICE ? end_on_device(storage, open, closing) : CM_OK;
    if (cm_checking()) {
        bool verifiable = status == CM_OK && (open->side == CM_HOST || closing->reachable);
        status = cm_first_failure(status, cm_check_access_ended(storage, open, verifiable));
    }
    cm_opens_remove(storage, open);
    return status;
}

static cm_status blame(cm_status status, const char *function, const cm_storage *storage)
{
    return status == CM_OK ? CM_OK : cm_blame(status, function, cm_name_of(storage->owner));
}

cm_status cm_release(cm_access *access)
{
    if (!access)
        return cm_blame(cm_require(access), __func__, NULL);
    cm_storage *storage = storage_of(access);
    cm_status status = CM_OK;
    if (storage) {
        closing closing = {0};
        cm_mutex_lock(&storage->lock);
        status = blame(end_access(access, &closing), __func__, storage);
        if (closing.fence)
            cm_fence_drop(closing.fence);
        if (storage->orphaned)
            cm_storage_abandon(storage);
        else
            cm_mutex_unlock(&storage->lock);
    }
    *access = (cm_access){0};
    return status;
}

cm_status cm_release_all(cm_access *accesses, size_t count)
{
    if (count == 0)
        return CM_OK;
    cm_status status = cm_first_failure(cm_require_count(count), cm_require(accesses));
    if (status != CM_OK)
        return cm_blame(status, __func__, NULL);

    /* All locks are held while the event is recorded, so each storage sees its uses in order. */
    cm_storage *locked[count];
    for (size_t i = 0; i < count; i++)
        locked[i] = storage_of(&accesses[i]);
    size_t storages = cm_lock_storages(locked, count);
    closing closing = {0};
    for (cm_access *access = accesses; access < accesses + count; access++) {
        cm_status ended = storage_of(access) ? end_access(access, &closing) : CM_OK;
        if (status == CM_OK)
            status = blame(ended, __func__, storage_of(access));
        *access = (cm_access){0};
    }
    cm_fence_drop(closing.fence);

    /* Ending a storage may call on_free, which must find no lock held. */
    size_t orphans = 0;
    for (size_t i = 0; i < storages; i++) {
        cm_storage *storage = locked[i];
        if (storage->orphaned && storage->open_count == 0) {
            storage->orphaned = false; /* so that no stale copy of an access ends it meanwhile */
            locked[orphans++] = storage;
        }
        cm_mutex_unlock(&storage->lock);
    }
    for (size_t i = 0; i < orphans; i++) {
        cm_mutex_lock(&locked[i]->lock);
        cm_storage_abandon(locked[i]);
    }
    return status;
}
