/* The short way for an access that is *idle*: it needs no memory, no transfer, no wait and no turn.
 * In a time step nearly all are, and a launch has time for no more than this. The test errs towards
 * the long way of claims.h. */
#ifndef CM_COHERENCE_IDLE_H
#define CM_COHERENCE_IDLE_H

#include "coherence/validity.h"
#include "storage/opens.h"

/* The storage has the side, and the access would find no one in its way. */
static inline bool cm_is_unattended(const cm_storage *storage, const cm_block *block,
                                    const cm_queue *queue)
{
    return block && !storage->held && !storage->open_count && cm_uses_precede(&block->uses, queue);
}

/* Judges by the states that occur anywhere in the storage. A single copy has no device block. */
static inline bool cm_is_idle_on_device(const cm_storage *storage, cm_span span, cm_intent intent,
                                        const cm_queue *queue)
{
    if (!cm_is_unattended(storage, storage->device_block, queue))
        return false;
    cm_states states = storage->ranges.states;
    if (states == CM_DEVICE_ONLY)
        return intent >= CM_READ && intent <= CM_READ_WRITE;
    if (intent != CM_OVERWRITE && states & cm_stale_on(storage, CM_DEVICE))
        return false;
    return intent == CM_READ || ((intent == CM_OVERWRITE || intent == CM_READ_WRITE) &&
                                 cm_ranges_is_whole(&storage->ranges, span));
}

static inline bool cm_is_idle_on_host(const cm_storage *storage, cm_span span, cm_intent intent)
{
    return intent >= CM_READ && intent <= CM_READ_WRITE &&
           cm_is_unattended(storage, storage->host_block, NULL) &&
           (intent == CM_OVERWRITE || !cm_is_stale(storage, CM_HOST, span));
}

/* Opens the access, whose bytes are in the storage's first record already. */
static inline cm_access cm_open_idle(cm_storage *storage, cm_side side, cm_intent intent)
{
    cm_open *open = cm_opens_add_first(storage, intent);
    open->side = (uint8_t)side;
    char *base =
        side == CM_HOST ? storage->host_block->place.address : storage->device_block->place.mapped;
    return (cm_access){
        base + open->bytes.offset, open->bytes.width, {(uintptr_t)storage, storage->last_ticket}};
}

#endif
