#include "spill/forecast.h"

#include "base/heap.h"
#include "memory/budget.h"
#include "memory/withheld.h"

#include <stdlib.h>

/* What a call counts for, besides its buffers. */
#define COST_OF_A_CALL (64 * CM_KIB)

enum {
    CANDIDATES = 32,
    MOST_RETURNS = 16 /* that make a source wait longer */
};

typedef struct cm_entry_in_forecast {
    cm_storage *storage;
    cm_history history;
    size_t size;
    struct forecast *forecast;
    cm_interval rank, due, slot;
    cm_interval **due_in; /* the set that `due` is in, if any */
    bool is_ranked, is_in_slab;
    bool is_late;    /* it has missed its next use */
    uint8_t want;    /* of the call that is being noted */
    uint8_t returns; /* times that it has come back for a copy */
    uint64_t reads,
        since; /* by copies while it is spilled, since the device's spill of that number */
} entry;

typedef struct forecast {
    cm_mutex lock;        /* taken after storages' locks, so under it those are only tried */
    uint64_t now, latest; /* the time of the next call, and of the last */
    uint64_t spills;
    size_t bytes;
    cm_interval *victims;   /* by their last use; then the foreseen ones by their next, backwards */
    cm_interval *slots;     /* the victims in slabs, by the slab */
    cm_interval *deadlines; /* when the foreseen ones become late */
    cm_interval *arrivals;  /* spilled ones, by their next use */
    cm_interval *sources;   /* spilled ones that copies keep reading */
    atomic_int arriving;    /* those in transit may have memory that shows nowhere yet */
} forecast;

static forecast forecasts[CM_MAX_DEVICES];

static bool can_ever_spill(const cm_storage *storage)
{
    return storage->device_block && !storage->exposed && !(storage->flags & CM_BUFFER_RESIDENT) &&
           !cm_is_stable(storage);
}

bool cm_may_spill(const cm_storage *storage)
{
    return can_ever_spill(storage) && !storage->held && storage->open_count == 0 &&
           !cm_is_leased(storage->device_block);
}

/* Without a forecast, the least recently used goes first, and none comes back early. */
static bool is_foreseen(const entry *own)
{
    return !own->is_late && cm_history_is_regular(&own->history);
}

/* It has gone unused for longer than it takes to use all others. */
static bool is_idle(const entry *own)
{
    return !is_foreseen(own) && own->forecast->now - own->history.last >= own->forecast->bytes;
}

static void insert(cm_interval **set, cm_interval *member, uint64_t key)
{
    member->span = (cm_span){key, key};
    cm_intervals_insert(set, member);
}

static void cancel_due(entry *own)
{
    if (own->due_in)
        cm_intervals_remove(own->due_in, &own->due);
    own->due_in = NULL;
}

static void unrank(entry *own)
{
    cancel_due(own);
    if (own->is_ranked)
        cm_intervals_remove(&own->forecast->victims, &own->rank);
    own->is_ranked = false;
}

static void unfile(entry *own)
{
    unrank(own);
    if (own->is_in_slab)
        cm_intervals_remove(&own->forecast->slots, &own->slot);
    own->is_in_slab = false;
}

static void rank(entry *own)
{
    forecast *all = own->forecast;
    const cm_history *history = &own->history;
    own->is_ranked = true;
    insert(&all->victims, &own->rank, is_foreseen(own) ? SIZE_MAX - history->next : history->last);
    if (is_foreseen(own))
        insert(own->due_in = &all->deadlines, &own->due,
               history->next + (history->next - history->last) / 2);
}

static void file(entry *own)
{
    const cm_storage *storage = own->storage;
    const cm_history *history = &own->history;
    unfile(own);
    own->forecast->bytes += storage->ranges.size - own->size;
    own->size = storage->ranges.size;
    own->is_in_slab = can_ever_spill(storage) && storage->device_block->is_in_slab;
    if (own->is_in_slab)
        insert(&own->forecast->slots, &own->slot, (uintptr_t)storage->device_block->slab);
    if (can_ever_spill(storage))
        rank(own);
    else if (cm_is_spilled(storage) && is_foreseen(own) && history->next_want != CM_WANTS_NOTHING)
        insert(own->due_in = &own->forecast->arrivals, &own->due, history->next);
}

cm_status cm_forecast_file(cm_storage *storage)
{
    if (!storage->forecast && !can_ever_spill(storage) && !cm_is_spilled(storage))
        return CM_OK;
    entry *own = storage->forecast ? storage->forecast : cm_allocate_zeroed(sizeof *own);
    if (!own)
        return CM_ERROR_HOST_MEMORY;
    forecast *all = &forecasts[storage->device];
    cm_mutex_lock(&all->lock);
    if (!storage->forecast)
        *(storage->forecast = own) =
            (entry){storage, {.last = all->now, .next = all->now}, .forecast = all};
    file(own);
    cm_mutex_unlock(&all->lock);
    return CM_OK;
}

static cm_want want_of(const cm_claim *claim)
{
    return claim->side != CM_DEVICE ? CM_WANTS_NOTHING
           : claim->fetches         ? CM_WANTS_BYTES
                                    : CM_WANTS_MEMORY;
}

/* While others are being spilled, a source is best read in its shadow. Room that only seems free,
 * such as a temporary's, is taken from it again, so it waits twice as long each time. */
static void note_read_in_shadow(entry *own)
{
    forecast *all = own->forecast;
    own->reads = own->since == all->spills ? own->reads + 1 : 1;
    own->since = all->spills;
    if (own->reads >> own->returns > 1 && !own->due_in)
        insert(own->due_in = &all->sources, &own->due, all->now);
}

/* All of a call's storages are used at the same time. `want` is one more than a cm_want. */
void cm_forecast_note_uses(const cm_claims *set)
{
    bool writes_on_device = false;
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++) {
        entry *own = claim->storage->forecast;
        writes_on_device |= claim->writes && claim->side == CM_DEVICE;
        if (own && (!claim->exclusive || claim->writes))
            own->want = (uint8_t)cm_max(own->want, want_of(claim) + 1);
    }
    forecast *all = &forecasts[set->queue->device];
    size_t cost = 0;
    cm_mutex_lock(&all->lock);
    for (size_t i = 0; i < set->locks.count; i++) {
        entry *own = set->locks.storages[i]->forecast;
        if (own && own->want && own->forecast == all) {
            cm_history_note(&own->history, all->now, own->want - 1);
            own->is_late = false;
            file(own);
            if (writes_on_device && cm_is_spilled(own->storage))
                note_read_in_shadow(own);
            cost += own->size;
        }
        if (own)
            own->want = 0;
    }
    if (cost > 0) {
        all->latest = all->now;
        all->now += cost + COST_OF_A_CALL;
    }
    cm_mutex_unlock(&all->lock);
}

void cm_forecast_forget(cm_storage *storage)
{
    entry *own = storage->forecast;
    cm_mutex_lock(&own->forecast->lock);
    unfile(own);
    own->forecast->bytes -= own->size;
    cm_mutex_unlock(&own->forecast->lock);
    free(own);
}

static bool accept_any(cm_interval *member, const void *unused)
{
    (void)member, (void)unused;
    return true;
}

static entry *first_due(cm_interval *set, uint64_t until)
{
    cm_interval *first = cm_intervals_find(set, (cm_span){0, until}, accept_any, NULL);
    return first ? CM_OWNER(first, entry, due) : NULL;
}

/* A block is handed on with some waste, since freeing one would wait for the whole device. */
bool cm_search_fits(const cm_search *search, const cm_block *block)
{
    size_t waste = cm_min(search->size + search->size / 4, cm_budget(search->device) / 8);
    return search->hands_on && block->size >= search->size && block->size - search->size <= waste;
}

typedef struct choice {
    cm_search *search;
    int looks;
    entry *best; /* whose storage is locked */
    int grade;
    double score;
} choice;

/* The better grade wins: a tiny block frees next to nothing, and an idle one must not stay for
 * good just because others fit. */
static int grade_of(const cm_search *search, const entry *own)
{
    const cm_block *block = own->storage->device_block;
    bool fits = cm_search_fits(search, block);
    if (block->size < search->size / 64)
        return 0;
    return is_idle(own) ? 3 + fits : 1 + fits;
}

/* Then the furthest next use, where a download and wasted memory count against one. */
static double score_of(const cm_search *search, const entry *own)
{
    const cm_storage *storage = own->storage;
    const cm_history *history = &own->history;
    uint64_t now = own->forecast->now;
    double score = (double)(!is_foreseen(own)     ? now - history->last
                            : history->next > now ? history->next - now
                                                  : 0) +
                   1;
    if (!cm_is_stale(storage, CM_HOST, cm_whole(storage)))
        score *= 1.25;
    size_t size = storage->device_block->size;
    return size > search->size ? score * (double)search->size / (double)size : score;
}

/* An early spill must not block, undo the last call, or take what will be needed before the
 * transfers could end. */
static bool suits(const cm_search *search, const entry *own)
{
    const cm_storage *storage = own->storage;
    if (search->needs_shadow && !storage->host_block &&
        cm_is_stale(storage, CM_HOST, cm_whole(storage)))
        return false;
    return !search->is_early ||
           (cm_search_fits(search, storage->device_block) &&
            !(storage->flags & CM_BUFFER_PAGEABLE) && own->history.last != own->forecast->latest &&
            (!is_foreseen(own) || own->history.next > own->forecast->now + 2 * search->size));
}

/* One whose last reference has gone is about to end. */
static bool is_free_to_go(const cm_storage *storage)
{
    return !storage->is_in_transit && !storage->held && storage->owner->references > 0;
}

static bool consider(cm_interval *member, const void *context)
{
    choice *made = *(choice *const *)context;
    cm_search *search = made->search;
    entry *own = search->within ? CM_OWNER(member, entry, slot) : CM_OWNER(member, entry, rank);
    entry *loser = own;
    if (!cm_mutex_try(&own->storage->lock)) {
        search->met_busy = true;
        return false;
    }
    search->met_busy |= !is_free_to_go(own->storage) && own->storage->open_count == 0;
    if (is_free_to_go(own->storage) && cm_may_spill(own->storage) && suits(search, own)) {
        int grade = grade_of(search, own);
        double score = score_of(search, own);
        if (!made->best || grade > made->grade || (grade == made->grade && score > made->score)) {
            loser = made->best;
            *made = (choice){search, made->looks, own, grade, score};
        }
    }
    if (loser)
        cm_unlock(loser->storage);
    return ++made->looks >= CANDIDATES && (made->best || search->is_early);
}

static cm_storage *begin_transit(cm_storage *storage)
{
    storage->is_in_transit = true;
    cm_unlock(storage);
    return storage;
}

cm_storage *cm_forecast_choose_victim(cm_search *search)
{
    forecast *all = &forecasts[search->device];
    choice made = {.search = search}, *context = &made;
    cm_mutex_lock(&all->lock);
    for (entry *late; (late = first_due(all->deadlines, all->now));) {
        unrank(late);
        late->is_late = true;
        rank(late);
    }
    search->met_busy |= all->arriving > 0;
    uintptr_t slab = (uintptr_t)search->within;
    if (slab) {
        cm_intervals_find(all->slots, (cm_span){slab, slab}, consider, &context);
    } else { /* both parts of the set have their candidates */
        cm_intervals_find(all->victims, (cm_span){0, all->now}, consider, &context);
        made.looks = 0;
        cm_intervals_find(all->victims, (cm_span){all->now + 1, SIZE_MAX}, consider, &context);
    }
    cm_storage *victim = made.best ? begin_transit(made.best->storage) : NULL;
    all->spills += !!victim;
    cm_mutex_unlock(&all->lock);
    return victim;
}

static cm_storage *begin_arrival(entry *own)
{
    if (!cm_mutex_try(&own->storage->lock))
        return NULL;
    if (!is_free_to_go(own->storage)) {
        cm_unlock(own->storage);
        return NULL;
    }
    own->forecast->arriving++;
    return begin_transit(own->storage);
}

/* It is due once the work before its use is shorter than its upload. Each gets one chance. */
cm_storage *cm_forecast_choose_due(int device, cm_want *want)
{
    forecast *all = &forecasts[device];
    cm_storage *due = NULL;
    cm_mutex_lock(&all->lock);
    for (entry *next; !due && (next = first_due(all->arrivals, SIZE_MAX)) &&
                      next->history.next < all->now + next->size;) {
        cancel_due(next);
        *want = next->history.next_want;
        if (next->history.next + next->size > all->now)
            due = begin_arrival(next);
    }
    cm_mutex_unlock(&all->lock);
    return due;
}

cm_storage *cm_forecast_choose_source(int device, bool (*has_room)(int device, size_t size))
{
    forecast *all = &forecasts[device];
    cm_storage *source = NULL;
    cm_mutex_lock(&all->lock);
    for (entry *next; !source && (next = first_due(all->sources, SIZE_MAX));) {
        cancel_due(next);
        if (has_room(device, next->size) && (source = begin_arrival(next)))
            next->returns += next->returns < MOST_RETURNS;
    }
    cm_mutex_unlock(&all->lock);
    return source;
}

void cm_forecast_end_arrival(int device)
{
    forecasts[device].arriving--;
}
