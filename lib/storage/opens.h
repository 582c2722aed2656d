/* A storage's open accesses. The first lies in the storage, and further ones in interval sets. */
#ifndef CM_STORAGE_OPENS_H
#define CM_STORAGE_OPENS_H

#include "storage/storage.h"

#include <cmbuffer/access.h>

#include <stdlib.h>

/* A ticket's low bits say where its record is: 0 for the storage's own. */
#define CM_TICKET_PLACES (UINT64_C(1) << 24)

/* Sets of intents. */
enum {
    CM_OPEN_READS = 1,
    CM_OPEN_WRITES = 2,
    CM_OPEN_SNAPSHOTS = 4,
    CM_ALL_OPENS = 7
};

static inline bool cm_intent_writes(unsigned intent)
{
    return intent & CM_OVERWRITE;
}

static inline cm_status cm_require_count(size_t count)
{
    if (count > CM_MAX_REQUESTS)
        return cm_fail(CM_ERROR_RANGE, "%zu accesses exceed the limit of %d", count,
                       CM_MAX_REQUESTS);
    return CM_OK;
}

cm_open *cm_opens_add_further(cm_storage *storage, cm_span bounds, cm_intent intent);
cm_open *cm_opens_further_at(uint64_t ticket);
void cm_opens_remove_further(cm_storage *storage, cm_open *open);

static inline cm_open *cm_opens_add_first(cm_storage *storage, cm_intent intent)
{
    cm_open *open = &storage->first_open;
    atomic_store_explicit(&open->ticket, storage->last_ticket += CM_TICKET_PLACES,
                          memory_order_relaxed);
    open->intent = (uint8_t)intent;
    storage->open_count++;
    return open;
}

/* A record with its ticket, for the caller to describe; NULL if memory runs out. */
static inline cm_open *cm_opens_add(cm_storage *storage, cm_span bounds, cm_intent intent)
{
    return storage->first_open.intent ? cm_opens_add_further(storage, bounds, intent)
                                      : cm_opens_add_first(storage, intent);
}

/* The record that a ticket names, if there is one. */
static inline cm_open *cm_opens_at(cm_storage *storage, uint64_t ticket)
{
    return ticket % CM_TICKET_PLACES ? cm_opens_further_at(ticket) : &storage->first_open;
}

/* The access with this ticket, which no other release will find; or NULL. */
static inline cm_open *cm_opens_redeem(cm_storage *storage, uint64_t ticket)
{
    cm_open *open = cm_opens_at(storage, ticket);
    if (!open || atomic_load_explicit(&open->ticket, memory_order_relaxed) != ticket)
        return NULL;
    atomic_store_explicit(&open->ticket, 0, memory_order_relaxed);
    return open;
}

static inline void cm_open_forget_old_states(cm_open *open)
{
    if (!open->old_states)
        return;
    free(open->old_runs);
    open->old_runs = NULL;
    open->old_states = 0;
    open->has_lost_old_bytes = false;
}

static inline void cm_opens_remove_first(cm_storage *storage)
{
    atomic_store_explicit(&storage->first_open.ticket, 0, memory_order_relaxed);
    storage->first_open.intent = 0;
    cm_open_forget_old_states(&storage->first_open);
    storage->open_count--;
}

static inline void cm_opens_remove(cm_storage *storage, cm_open *open)
{
    if (open == &storage->first_open)
        cm_opens_remove_first(storage);
    else
        cm_opens_remove_further(storage, open);
}

/* An access of these kinds whose bounds overlap or touch `span`, and that `accept` takes; or NULL.
 */
typedef bool cm_open_test(cm_open *open, const void *context);
cm_open *cm_opens_find(cm_storage *storage, unsigned kinds, cm_span span, cm_open_test *accept,
                       const void *context);

/* Once no access is open anywhere. */
void cm_opens_stop(void);

#endif
