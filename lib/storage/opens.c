#include "storage/opens.h"

#include "base/heap.h"

#include <stdlib.h>

enum {
    CHUNK = CM_MAX_REQUESTS,
    CHUNKS = CM_TICKET_PLACES / CHUNK
};

/* Records are shared by all storages and stay until shutdown, so an old ticket finds its record,
 * sees another ticket there, and is refused. */
typedef struct record {
    cm_open open;
    cm_interval bounds;
    uint64_t last_ticket;
    struct record *next_unused;
} record;

static cm_mutex lock;
static record first_chunk[CHUNK], *unused;
static _Atomic(record *) later_chunks[CHUNKS];
static size_t last_place;

static record *record_at(size_t place)
{
    record *chunk = place < CHUNK ? first_chunk : later_chunks[place / CHUNK];
    return chunk ? &chunk[place % CHUNK] : NULL;
}

static record *make_record(void)
{
    size_t place = last_place + 1;
    if (place == CM_TICKET_PLACES) {
        cm_note_cause(0, "%zu accesses are open already", last_place);
        return NULL;
    }
    if (!record_at(place))
        later_chunks[place / CHUNK] = cm_allocate_zeroed(sizeof first_chunk);
    record *made = record_at(place);
    if (made)
        made->last_ticket = last_place = place;
    return made;
}

static int kind_number(unsigned intent)
{
    return intent == CM_SNAPSHOT ? 2 : cm_intent_writes(intent);
}

cm_open *cm_opens_add_further(cm_storage *storage, cm_span bounds, cm_intent intent)
{
    cm_mutex_lock(&lock);
    record *taken = unused ? unused : make_record();
    unused = unused ? unused->next_unused : NULL;
    cm_mutex_unlock(&lock);
    if (!taken)
        return NULL;
    atomic_store_explicit(&taken->open.ticket, taken->last_ticket += CM_TICKET_PLACES,
                          memory_order_relaxed);
    taken->open.intent = (uint8_t)intent;
    storage->open_count++;
    taken->bounds.span = bounds;
    cm_intervals_insert(&storage->further_opens[kind_number(intent)], &taken->bounds);
    return &taken->open;
}

cm_open *cm_opens_further_at(uint64_t ticket)
{
    record *found = record_at(ticket % CM_TICKET_PLACES);
    return found ? &found->open : NULL;
}

void cm_opens_remove_further(cm_storage *storage, cm_open *open)
{
    record *given = CM_OWNER(open, record, open);
    atomic_store_explicit(&open->ticket, 0, memory_order_relaxed);
    storage->open_count--;
    cm_open_forget_old_states(open);
    cm_intervals_remove(&storage->further_opens[kind_number(open->intent)], &given->bounds);
    cm_mutex_lock(&lock);
    given->next_unused = unused;
    unused = given;
    cm_mutex_unlock(&lock);
}

typedef struct search {
    cm_open_test *accept;
    const void *context;
} search;

static bool accept_record(cm_interval *bounds, const void *context)
{
    const search *search = context;
    return search->accept(&CM_OWNER(bounds, record, bounds)->open, search->context);
}

cm_open *cm_opens_find(cm_storage *storage, unsigned kinds, cm_span span, cm_open_test *accept,
                       const void *context)
{
    cm_open *first = &storage->first_open;
    if (first->intent && kinds >> kind_number(first->intent) & 1) {
        cm_span bounds = cm_grid_bounds(&first->bytes);
        if (bounds.start <= span.end && span.start <= bounds.end && accept(first, context))
            return first;
    }
    for (int kind = 0; kind < CM_KINDS_OF_OPENS; kind++) {
        cm_interval *set = kinds >> kind & 1 ? storage->further_opens[kind] : NULL;
        cm_interval *found =
            cm_intervals_find(set, span, accept_record, &(search){accept, context});
        if (found)
            return &CM_OWNER(found, record, bounds)->open;
    }
    return NULL;
}

void cm_opens_stop(void)
{
    for (size_t chunk = 1; chunk <= last_place / CHUNK; chunk++)
        free(atomic_exchange(&later_chunks[chunk], NULL));
    unused = NULL;
    last_place = 0;
}
