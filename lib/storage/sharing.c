#include "storage/sharing.h"

#include "base/array.h"
#include "base/heap.h"
#include "storage/conflicts.h"
#include "storage/current.h"
#include "storage/locks.h"

#include <pthread.h>
#include <stdlib.h>

/* One for each side. An empty one is not in the set. */
typedef struct cm_exposure {
    cm_interval addresses;
    cm_storage *storage;
    cm_side side;
} cm_exposure;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cm_interval *exposures;

cm_status cm_sharing_prepare(cm_storage *storage)
{
    if (!storage->exposures)
        storage->exposures = cm_allocate_zeroed(2 * sizeof(cm_exposure));
    return storage->exposures ? CM_OK : CM_ERROR_HOST_MEMORY;
}

static bool overlaps(cm_interval *addresses, const void *context)
{
    const cm_exposure *own = context, *other = CM_OWNER(addresses, cm_exposure, addresses);
    return other->storage != own->storage && cm_span_overlaps(addresses->span, own->addresses.span);
}

static bool mark_both(cm_interval *addresses, const void *context)
{
    const cm_exposure *own = context;
    if (overlaps(addresses, own))
        own->storage->may_share = CM_OWNER(addresses, cm_exposure, addresses)->storage->may_share =
            true;
    return false;
}

static void remove_exposure(cm_exposure *exposure)
{
    if (cm_span_size(exposure->addresses.span) > 0)
        cm_intervals_remove(&exposures, &exposure->addresses);
    *exposure = (cm_exposure){0};
}

void cm_sharing_update(cm_storage *storage)
{
    if (!storage->exposures)
        return;
    pthread_mutex_lock(&lock);
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_exposure *exposure = &storage->exposures[side - CM_HOST];
        const cm_block *block = cm_own_block(storage, side);
        remove_exposure(exposure);
        if (!block || block->size == 0 || !cm_is_exposed(storage, side))
            continue;
        cm_span addresses = cm_place_addresses(&block->place, (cm_span){0, block->size});
        *exposure = (cm_exposure){{.span = addresses}, storage, side};
        cm_intervals_find(exposures, addresses, mark_both, exposure);
        cm_intervals_insert(&exposures, &exposure->addresses);
    }
    pthread_mutex_unlock(&lock);
}

void cm_sharing_forget(cm_storage *storage)
{
    if (!storage->exposures)
        return;
    pthread_mutex_lock(&lock);
    remove_exposure(&storage->exposures[0]);
    remove_exposure(&storage->exposures[1]);
    storage->may_share = false;
    pthread_mutex_unlock(&lock);
    free(storage->exposures);
    storage->exposures = NULL;
}

cm_status cm_sharing_allow_write(cm_storage *storage)
{
    if (!storage->may_share)
        return CM_OK;
    bool shares = false;
    pthread_mutex_lock(&lock);
    for (const cm_exposure *own = storage->exposures; own < storage->exposures + 2; own++)
        shares |= cm_intervals_find(exposures, own->addresses.span, overlaps, own) != NULL;
    storage->may_share = shares;
    pthread_mutex_unlock(&lock);
    if (shares)
        return cm_fail(CM_ERROR_INVALID,
                       "another live buffer has the same memory, and would not see this write; "
                       "keep one buffer, and make the other a view of it");
    return CM_OK;
}

typedef struct search {
    const cm_exposure *own;
    CM_ARRAY(cm_exposure) found;
} search;

/* It stops only if memory runs out. */
static bool collect(cm_interval *addresses, const void *context)
{
    search *others = (search *)context;
    if (!overlaps(addresses, others->own))
        return false;
    if (!CM_RESERVE(others->found, 1))
        return true;
    others->found.items[others->found.count++] = *CM_OWNER(addresses, cm_exposure, addresses);
    return false;
}

/* The other storage may have moved or ended since it was found. */
static cm_status inspect(const cm_exposure *other, cm_span addresses, cm_awaited *writes)
{
    cm_storage *storage = other->storage;
    cm_block *block = storage->exposures ? cm_own_block(storage, other->side) : NULL;
    size_t base = other->addresses.span.start;
    if (!block || (uintptr_t)block->place.address != base)
        return CM_OK;
    size_t end = cm_min(addresses.end - base, storage->ranges.size);
    cm_span shared = {cm_min(cm_max(addresses.start, base) - base, end), end};
    cm_grid bytes = cm_grid_of(shared);
    if (cm_is_stale(storage, other->side, shared) ||
        cm_opens_allow_call(storage, other->side, &bytes, false) != CM_OK)
        return cm_fail(CM_ERROR_INVALID,
                       "the memory is out of date, or being written, in the buffer %s; "
                       "make a view of that instead",
                       cm_quote(storage->owner->name).text);
    return cm_uses_collect(&block->uses, &bytes, false, writes) ? CM_OK : CM_ERROR_HOST_MEMORY;
}

cm_status cm_sharing_join(cm_storage *storage, cm_side side)
{
    cm_sharing_update(storage);
    if (!storage->may_share)
        return CM_OK;
    search others = {.own = &storage->exposures[side - CM_HOST]};
    cm_span addresses = others.own->addresses.span;
    pthread_mutex_lock(&lock);
    cm_status status =
        cm_intervals_find(exposures, addresses, collect, &others) ? CM_ERROR_HOST_MEMORY : CM_OK;
    pthread_mutex_unlock(&lock);

    cm_awaited writes;
    cm_awaited_init(&writes);
    for (size_t i = 0; i < others.found.count && status == CM_OK; i++) {
        const cm_exposure *other = &others.found.items[i];
        cm_mutex_lock(&other->storage->lock);
        status = inspect(other, addresses, &writes);
        cm_unlock(other->storage);
    }
    free(others.found.items);
    return cm_first_failure(status, cm_awaited_finish(&writes));
}
