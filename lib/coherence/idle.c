#include "coherence/idle.h"

#include "coherence/validity.h"
#include "coherence/write_back.h"
#include "coherence/zeros.h"
#include "geometry/region.h"
#include "memory/budget.h"
#include "storage/life.h"
#include "storage/locks.h"
#include "storage/opens.h"
#include "storage/skipped.h"

#include <string.h>

#define LIKELY(condition) __builtin_expect(!!(condition), true)

enum {
    PREFETCHED_BYTES = 512
};

static inline bool is_plain_intent(cm_intent intent)
{
    return intent >= CM_READ && intent <= CM_READ_WRITE;
}

/* The storage has the side, and the access would find nothing in its way. */
static inline bool is_unattended(const cm_storage *storage, const cm_block *block,
                                 const cm_queue *queue)
{
    return LIKELY(block && !((uintptr_t)storage->held | storage->open_count) &&
                  !atomic_load_explicit(&storage->may_share, memory_order_relaxed) &&
                  cm_uses_precede(&block->uses, queue));
}

/* The access's bytes are in the storage's first record already. */
static inline cm_access open_access(cm_storage *storage, char *base, cm_side side, cm_intent intent)
{
    cm_access access = {base + storage->first_open.bytes.offset,
                        storage->first_open.bytes.width,
                        {(uintptr_t)storage, storage->last_ticket + CM_TICKET_PLACES}};
    cm_opens_add_first(storage, intent)->side = (uint8_t)side;
    return access;
}

/* A small access is likely a cache miss, which can pass while the records are kept. */
static inline void prefetch(const char *shadow, cm_span span)
{
    if (cm_span_size(span) > PREFETCHED_BYTES)
        return;
    for (size_t offset = span.start; offset < span.end; offset += CM_CACHE_LINE)
        __builtin_prefetch(shadow + offset, 1);
}

bool cm_idle_acquire_host(const cm_buffer *buffer, const cm_region *range, cm_intent intent,
                          cm_access *out)
{
    if (!buffer || !out || !is_plain_intent(intent) || cm_checking() || cm_forked)
        return false;
    cm_span span;
    cm_storage *storage = cm_lock(buffer);
    const cm_block *block = storage->host_block;
    bool is_idle = is_unattended(storage, block, NULL) &&
                   cm_region_is_plain(range, cm_window(buffer, storage), &span);
    if (is_idle)
        prefetch(block->place.address, span);
    is_idle = is_idle && !(storage->list_error && cm_has_list_error(storage)) &&
              (intent == CM_OVERWRITE ||
               !(cm_is_stale(storage, CM_HOST, span) || cm_lacks_zeros(storage, span))) &&
              (intent == CM_READ || cm_validity_write(storage, CM_HOST, span) == CM_OK);
    if (is_idle) {
        storage->first_open.bytes = cm_grid_of(span);
        *out = open_access(storage, block->place.address, CM_HOST, intent);
    }
    cm_unlock(storage);
    return is_idle;
}

static inline cm_storage *storage_of(const cm_access *access)
{
    return (cm_storage *)(uintptr_t)access->private_[0];
}

static inline bool is_first_open(const cm_access *access, cm_side side)
{
    const cm_storage *storage = storage_of(access);
    return LIKELY(atomic_load_explicit(&storage->first_open.ticket, memory_order_relaxed) ==
                      access->private_[1] &&
                  storage->first_open.side == side && !storage->orphaned);
}

bool cm_idle_release_host(const cm_access *access)
{
    cm_storage *storage = storage_of(access);
    cm_mutex_lock(&storage->lock);
    bool is_idle = is_first_open(access, CM_HOST) && !cm_checking();
    if (is_idle)
        cm_opens_remove_first(storage);
    cm_unlock(storage);
    return is_idle;
}

static bool give_up(cm_storage *const *storages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cm_unlock(storages[i]);
    return false;
}

static inline bool try_to_lock(cm_storage *const *storages, size_t count)
{
    _Static_assert(offsetof(cm_storage, lock) == 0, "a storage passes for its lock");
    return count == 1 ? cm_mutex_try(&storages[0]->lock)
                      : cm_mutex_try_all((cm_mutex *const *)storages, count);
}

/* Judges by the states that occur anywhere in the storage. Painting all needs no memory. */
static inline bool needs_no_transfer(const cm_storage *storage, cm_span span, cm_intent intent)
{
    cm_states states = storage->ranges.states;
    if (LIKELY(states == CM_DEVICE_ONLY))
        return true;
    bool is_ready = intent == CM_OVERWRITE ? cm_is_one_state(states)
                                           : !(states & cm_stale_on(storage, CM_DEVICE)) &&
                                                 !cm_lacks_zeros(storage, span);
    return is_ready && (intent == CM_READ || cm_ranges_is_whole(&storage->ranges, span));
}

/* A single copy has no device block, and so is never idle. */
static inline bool describe(cm_storage *storage, const cm_request *request, const cm_queue *queue)
{
    const cm_buffer *buffer = request->buffer;
    cm_span span;
    if (!LIKELY(buffer->root->storage == storage && storage->device == queue->device &&
                is_plain_intent(request->intent) &&
                is_unattended(storage, storage->device_block, queue) &&
                cm_region_is_plain(&request->region, cm_window(buffer, storage), &span) &&
                needs_no_transfer(storage, span, request->intent)))
        return false;
    storage->first_open.bytes = cm_grid_of(span);
    return true;
}

bool cm_idle_acquire(const cm_request *requests, size_t count, cm_stream stream, cm_queue *queue,
                     cm_access *out)
{
    queue->id = 0;
    if (!out || count == 0 || cm_checking() || cm_spilling() || cm_forked)
        return false;
    cm_storage *storages[count];
    for (size_t i = 0; i < count; i++) {
        if (!LIKELY(requests[i].buffer))
            return false;
        storages[i] = requests[i].buffer->root->storage;
    }
    if (!try_to_lock(storages, count))
        return false;
    if (requests->buffer->root->storage != storages[0] ||
        cm_backend->identify(stream, storages[0]->device, queue) != CM_OK) {
        queue->id = 0;
        return give_up(storages, count);
    }

    const cm_queue own = *queue; /* no store can alias this one */
    for (size_t i = 0; i < count; i++)
        if (!describe(storages[i], &requests[i], &own))
            return give_up(storages, count);
    for (size_t i = 0; i < count; i++) {
        cm_storage *storage = storages[i];
        cm_intent intent = requests[i].intent;
        if (!LIKELY(storage->ranges.states == CM_DEVICE_ONLY || intent == CM_READ)) {
            storage->first_open.old_states = intent == CM_OVERWRITE ? storage->ranges.states : 0;
            cm_validity_write(storage, CM_DEVICE, cm_whole(storage));
        }
        storage->provisional = false;
        memcpy(&storage->first_open.queue, &own, sizeof own);
        out[i] = open_access(storage, storage->device_block->place.mapped, CM_DEVICE, intent);
        cm_unlock(storage);
    }
    return true;
}

/* Recording pauses only if something fails. It then lets go of the storages that are still to do,
 * and another thread may drop them. */
static cm_status end_all(cm_access *accesses, cm_storage **storages, size_t count,
                         const char *function)
{
    cm_locks locks = {.storages = storages, .count = count};
    cm_locks_allow_pauses(&locks);
    cm_stamp stamp;
    bool reachable;
    size_t orphans = 0;
    cm_status status =
        cm_stamp_begin_if_reachable(&stamp, &storages[0]->first_open.queue, &reachable);
    cm_blame(status, function, cm_name_of(storages[0]->owner));
    for (size_t i = 0; i < count; i++) {
        cm_storage *storage = storages[i];
        cm_uses *uses = &storage->device_block->uses;
        const cm_open *open = &storage->first_open;
        bool writes = cm_intent_writes(open->intent);
        if (!LIKELY(cm_uses_renew(uses, &open->bytes, writes, &stamp))) {
            locks.storages = storages + i;
            locks.count = count - i;
            cm_status added = cm_uses_add(uses, &open->bytes, writes, &stamp);
            if (added != CM_OK && status == CM_OK)
                status = cm_blame(added, function, cm_name_of(storage->owner));
        }
        cm_opens_remove_first(storage);
        if (!LIKELY(!storage->orphaned) &&
            (cm_write_back_is_due(storage) || cm_storage_is_over(storage)))
            storages[orphans++] = storage;
        cm_locks_release_one(storage);
        accesses[i] = (cm_access){0};
    }
    cm_held_locks = NULL;
    cm_stamp_end(&stamp);
    while (orphans > 0)
        cm_end_orphan(storages[--orphans]);
    return status;
}

bool cm_idle_release(cm_access *accesses, size_t count, const char *function, cm_status *status)
{
    if (count == 0 || cm_checking())
        return false;
    cm_storage *storages[count];
    for (size_t i = 0; i < count; i++)
        if (!LIKELY(storages[i] = storage_of(&accesses[i])))
            return false;
    if (!try_to_lock(storages, count))
        return false;
    uint64_t stream_id = storages[0]->first_open.queue.id;
    for (size_t i = 0; i < count; i++)
        if (!LIKELY(is_first_open(&accesses[i], CM_DEVICE) && storages[i]->device_block &&
                    storages[i]->first_open.queue.id == stream_id))
            return give_up(storages, count);
    *status = end_all(accesses, storages, count, function);
    return true;
}
