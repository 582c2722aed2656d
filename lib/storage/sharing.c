/* The addresses of all exposed sides. A storage's `may_share` spares most writes a search. */
#include "storage/sharing.h"

#include "base/heap.h"
#include "storage/accesses.h"

#include <stdlib.h>

/* One for each side. An empty one is not in the set. */
typedef struct cm_exposure {
    cm_interval addresses;
    cm_storage *storage;
    cm_side side;
} cm_exposure;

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
    const cm_exposure *own = context, *other = CM_OWNER(addresses, cm_exposure, addresses);
    if (overlaps(addresses, own))
        own->storage->may_share = other->storage->may_share = true;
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
    for (cm_side side = CM_HOST; storage->exposures && side <= CM_DEVICE; side++) {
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
}

void cm_sharing_forget(cm_storage *storage)
{
    if (!storage->exposures)
        return;
    remove_exposure(&storage->exposures[0]);
    remove_exposure(&storage->exposures[1]);
    free(storage->exposures);
    storage->exposures = NULL;
    storage->may_share = false;
}

cm_status cm_sharing_allow_write(cm_storage *storage)
{
    if (!storage->may_share)
        return CM_OK;
    for (const cm_exposure *own = storage->exposures; own < storage->exposures + 2; own++)
        if (cm_intervals_find(exposures, own->addresses.span, overlaps, own))
            return cm_fail(CM_ERROR_INVALID,
                           "another live buffer has the same memory, and would not see this write; "
                           "keep one buffer, and make the other a view of it");
    storage->may_share = false;
    return CM_OK;
}

typedef struct newcomer {
    const cm_exposure *exposure;
    cm_events *writes;
} newcomer;

static bool is_out_of_date(cm_interval *addresses, const void *context)
{
    const newcomer *next = context;
    if (!overlaps(addresses, next->exposure))
        return false;
    const cm_exposure *other = CM_OWNER(addresses, cm_exposure, addresses);
    const cm_storage *storage = other->storage;
    cm_span shared = cm_span_intersection(addresses->span, next->exposure->addresses.span);
    shared = (cm_span){shared.start - addresses->span.start, shared.end - addresses->span.start};
    shared = cm_span_intersection(shared, cm_whole(storage));

    cm_footprint bytes = cm_footprint_of(shared);
    cm_pending_collect(&cm_own_block(storage, other->side)->pending, &bytes, false, NULL,
                       next->writes);
    return cm_is_stale(storage, other->side, shared) ||
           cm_opens_allow_call(storage, other->side, &bytes, false) != CM_OK;
}

cm_status cm_sharing_join(cm_storage *storage, cm_side side, cm_events *writes)
{
    cm_sharing_update(storage);
    const cm_exposure *own = &storage->exposures[side - CM_HOST];
    cm_interval *found =
        cm_intervals_find(exposures, own->addresses.span, is_out_of_date, &(newcomer){own, writes});
    if (!found)
        return CM_OK;
    const cm_buffer *other = CM_OWNER(found, cm_exposure, addresses)->storage->owner;
    return cm_fail(CM_ERROR_INVALID,
                   "the memory is out of date, or being written, in the buffer %s; "
                   "make a view of that instead",
                   cm_quote(other->name).text);
}
