/* Choosing what to spill, and what to bring back early.
 *
 * A simulation uses its buffers in much the same order in every time step. Spilling the least
 * recently used one would then miss on every use, so the victim is the one whose next use is
 * furthest off. That is forecast from the gaps between its last uses. Where forecasts have not
 * held, the least recently used goes first after all.
 *
 * Time is counted in the bytes that operations have used, which is roughly how long their kernels
 * take. */
#include "core/forecast.h"

#include "base/heap.h"
#include "memory/budget.h"
#include "memory/cache.h"
#include "memory/deferred.h"

#include <stdlib.h>
#include <string.h>

/* ---- The uses of one storage ---- */

enum {
    GAPS = 16
};

/* What a use needs on the device. */
typedef enum device_need {
    WANTS_NOTHING,
    WANTS_MEMORY,
    WANTS_BYTES,
} device_need;

typedef struct use_history {
    uint64_t last, next; /* equal until there has been a gap */
    uint64_t gaps[GAPS]; /* between uses, newest first */
    uint8_t wants[GAPS]; /* of the uses that ended them */
    uint8_t uses;        /* up to one more than there are gaps */
    uint8_t next_want;
    uint16_t hits; /* a bit for each use that came when it was expected, newest lowest */
} use_history;

static uint64_t difference(const use_history *history, int one, int other)
{
    uint64_t a = history->gaps[one], b = history->gaps[other];
    return (a > b ? a - b : b - a) + (history->wants[one] != history->wants[other] ? a / 2 : 0);
}

/* The shift under which the gaps best repeat themselves. Few gaps agree by chance, so a share of
 * their sum counts against each shift, and weighs most on the long ones. */
static int find_period(const use_history *history)
{
    const uint64_t *gaps = history->gaps;
    int count = history->uses - 1;
    uint64_t doubt = 0, least = UINT64_MAX;
    int best = 1;
    for (int i = 0; i < count; i++)
        doubt += gaps[i] / 64;
    for (int period = 1; period < count; period++) {
        uint64_t mismatch = doubt;
        for (int i = period; i < count; i++)
            mismatch += difference(history, i, i - period);
        mismatch /= (uint64_t)(count - period);
        if (mismatch < least) {
            least = mismatch;
            best = period;
        }
    }
    return best;
}

static void note_use(use_history *history, uint64_t now, device_need want)
{
    uint64_t gap = now - history->last;
    uint64_t error = now > history->next ? now - history->next : history->next - now;
    history->hits = (uint16_t)(history->hits << 1 | (history->uses >= 2 && error <= gap / 3));
    history->last = history->next = now;
    history->uses += history->uses <= GAPS;
    if (history->uses == 1)
        return;
    memmove(history->gaps + 1, history->gaps, (GAPS - 1) * sizeof *history->gaps);
    memmove(history->wants + 1, history->wants, GAPS - 1);
    history->gaps[0] = gap;
    history->wants[0] = (uint8_t)want;
    int period = find_period(history);
    history->next += history->gaps[period - 1];
    history->next_want = history->wants[period - 1];
}

/* `next` is trusted once half of the forecasts have held, or the last four. One may be chance. */
static bool is_regular(const use_history *history)
{
    int hits = __builtin_popcount(history->hits), forecasts = history->uses - 2;
    return (history->hits & 15) == 15 || (hits >= 2 && 2 * hits >= forecasts);
}

/* ---- The storages of one device, in order ---- */

/* What an operation counts for, besides its buffers. */
#define COST_OF_AN_OPERATION (64 * CM_KIB)

enum {
    CANDIDATES = 32,
    MOST_RETURNS = 16 /* that make a source wait longer */
};

typedef struct cm_forecast {
    cm_storage *storage;
    use_history history;
    size_t size;
    struct schedule *schedule;
    cm_interval rank, due, slot; /* its members of the schedule's sets */
    cm_interval **due_in;        /* the set that `due` is in, if any */
    bool is_ranked, is_in_slab;
    bool is_late; /* it has missed its next use */

    /* In the operation that is being noted. */
    bool is_used;
    uint8_t want;

    /* While it is spilled: how often copies have read it since the device's last spill. */
    uint64_t reads, reads_since;
    uint8_t returns; /* times that it has come back for them */
} forecast;

typedef struct schedule {
    uint64_t now, latest; /* the time of the next operation, and of the last */
    uint64_t spills;
    size_t bytes;
    cm_interval *victims;   /* by their last use; then the foreseen ones by their next, backwards */
    cm_interval *slots;     /* the victims in slabs, by the slab */
    cm_interval *deadlines; /* when the foreseen ones become late */
    cm_interval *arrivals;  /* spilled ones, by their next use */
    cm_interval *sources;   /* spilled ones that copies keep reading */
} schedule;

static schedule schedules[CM_MAX_DEVICES];

bool cm_is_spillable(const cm_storage *storage)
{
    return storage->device_block && !storage->exposed && !(storage->flags & CM_BUFFER_RESIDENT) &&
           !cm_is_stable(storage);
}

/* Without a forecast, the least recently used goes first, and none comes back early. */
static bool is_foreseen(const forecast *own)
{
    return !own->is_late && is_regular(&own->history);
}

/* It has gone unused for longer than it takes to use all others. */
static bool is_idle(const forecast *own)
{
    return !is_foreseen(own) && own->schedule->now - own->history.last >= own->schedule->bytes;
}

static void insert(cm_interval **set, cm_interval *member, uint64_t key)
{
    member->span = (cm_span){key, key};
    cm_intervals_insert(set, member);
}

static void cancel_due(forecast *own)
{
    if (own->due_in)
        cm_intervals_remove(own->due_in, &own->due);
    own->due_in = NULL;
}

static void unrank(forecast *own)
{
    cancel_due(own);
    if (own->is_ranked)
        cm_intervals_remove(&own->schedule->victims, &own->rank);
    own->is_ranked = false;
}

static void unfile(forecast *own)
{
    unrank(own);
    if (own->is_in_slab)
        cm_intervals_remove(&own->schedule->slots, &own->slot);
    own->is_in_slab = false;
}

static void rank(forecast *own)
{
    schedule *all = own->schedule;
    const use_history *history = &own->history;
    own->is_ranked = true;
    insert(&all->victims, &own->rank, is_foreseen(own) ? SIZE_MAX - history->next : history->last);
    if (is_foreseen(own))
        insert(own->due_in = &all->deadlines, &own->due,
               history->next + (history->next - history->last) / 2);
}

static void file(forecast *own)
{
    const cm_storage *storage = own->storage;
    const use_history *history = &own->history;
    unfile(own);
    own->schedule->bytes += storage->ranges.size - own->size;
    own->size = storage->ranges.size;
    own->is_in_slab = cm_is_spillable(storage) && storage->device_block->is_in_slab;
    if (own->is_in_slab)
        insert(&own->schedule->slots, &own->slot, (uintptr_t)storage->device_block->slab);
    if (cm_is_spillable(storage))
        rank(own);
    else if (cm_is_spilled(storage) && is_foreseen(own) && history->next_want != WANTS_NOTHING)
        insert(own->due_in = &own->schedule->arrivals, &own->due, history->next);
}

cm_status cm_forecast_update(cm_storage *storage)
{
    if (!storage->forecast && (cm_is_spillable(storage) || cm_is_spilled(storage))) {
        schedule *all = &schedules[storage->device];
        if (!(storage->forecast = cm_reallocate(NULL, sizeof(forecast))))
            return CM_ERROR_HOST_MEMORY;
        *storage->forecast =
            (forecast){storage, {.last = all->now, .next = all->now}, .schedule = all};
    }
    if (storage->forecast)
        file(storage->forecast);
    return CM_OK;
}

/* A copy reads its source wherever that is. */
static device_need want_of(const cm_use *use)
{
    if (use->side != CM_DEVICE || (use->is_source && !use->fetches))
        return WANTS_NOTHING;
    return use->fetches ? WANTS_BYTES : WANTS_MEMORY;
}

/* While others are being spilled, a source is best read in its shadow. Room that only seems free,
 * such as a temporary's, is taken from it again, so it waits twice as long each time. */
static void note_read_in_shadow(forecast *own)
{
    schedule *all = own->schedule;
    own->reads = own->reads_since == all->spills ? own->reads + 1 : 1;
    own->reads_since = all->spills;
    if (own->reads >> own->returns > 1 && !own->due_in)
        insert(own->due_in = &all->sources, &own->due, all->now);
}

/* All of an operation's storages are used at the same time, and once. One that it only swaps,
 * evicts or resizes is not used. */
void cm_forecast_note_uses(const cm_operation *operation)
{
    schedule *all = &schedules[operation->queue->device];
    bool writes_on_device = false;
    CM_EACH_USE (use, operation) {
        forecast *own = use->storage->forecast;
        writes_on_device |= use->mode == CM_WRITES && use->side == CM_DEVICE;
        if (!own || own->schedule != all || (use->is_exclusive && use->mode != CM_WRITES))
            continue;
        own->want = (uint8_t)cm_max(own->is_used ? own->want : WANTS_NOTHING, want_of(use));
        own->is_used = true;
    }

    size_t cost = 0;
    CM_EACH_USE (use, operation) {
        forecast *own = use->storage->forecast;
        if (!own || !own->is_used)
            continue;
        own->is_used = own->is_late = false;
        note_use(&own->history, all->now, own->want);
        file(own);
        if (writes_on_device && cm_is_spilled(own->storage))
            note_read_in_shadow(own);
        cost += own->size;
    }
    if (cost > 0) {
        all->latest = all->now;
        all->now += cost + COST_OF_AN_OPERATION;
    }
}

void cm_forecast_forget(cm_storage *storage)
{
    forecast *own = storage->forecast;
    unfile(own);
    own->schedule->bytes -= own->size;
    free(own);
    storage->forecast = NULL;
}

/* ---- Choosing ---- */

/* An operation that has yet to start will be described anew, and so does not keep its storages. */
static bool is_in_use(const cm_storage *storage)
{
    const cm_link *uses = &storage->uses;
    for (const cm_link *link = cm_list_first(uses); link; link = cm_list_next(uses, link))
        if (!CM_OWNER(link, cm_use, link)->operation->is_waiting)
            return true;
    return storage->access_count > 0;
}

static bool accept_any(cm_interval *member, const void *unused)
{
    (void)member, (void)unused;
    return true;
}

static forecast *first_due(cm_interval *set, uint64_t until)
{
    cm_interval *first = cm_intervals_find(set, (cm_span){0, until}, accept_any, NULL);
    return first ? CM_OWNER(first, forecast, due) : NULL;
}

/* A block is handed on with some waste, since freeing one would wait for the whole device. */
bool cm_search_fits(const cm_search *search, const cm_block *block)
{
    size_t waste = cm_min(search->size + search->size / 4, cm_budget(search->device) / 8);
    return search->hands_on && block->size >= search->size && block->size - search->size <= waste;
}

typedef struct choice {
    const cm_search *search;
    int examined;
    forecast *best;
    int grade;
    double score;
} choice;

/* The better grade wins: a tiny block frees next to nothing, and an idle one must not stay for
 * good just because others fit. */
static int grade_of(const cm_search *search, const forecast *own)
{
    const cm_block *block = own->storage->device_block;
    bool fits = cm_search_fits(search, block);
    if (block->size < search->size / 64)
        return 0;
    return is_idle(own) ? 3 + fits : 1 + fits;
}

/* Then the furthest next use, where a download and wasted memory count against one. */
static double score_of(const cm_search *search, const forecast *own)
{
    const cm_storage *storage = own->storage;
    const use_history *history = &own->history;
    uint64_t now = own->schedule->now;
    double score = (double)(!is_foreseen(own)     ? now - history->last
                            : history->next > now ? history->next - now
                                                  : 0) +
                   1;
    if (!cm_is_stale(storage, CM_HOST, cm_whole(storage)))
        score *= 1.25;
    size_t size = storage->device_block->size;
    return size > search->size ? score * (double)search->size / (double)size : score;
}

/* An early spill must not block, undo the last operation, or take what will be needed before the
 * transfers could end. */
static bool suits(const cm_search *search, const forecast *own)
{
    const cm_storage *storage = own->storage;
    if (search->needs_shadow && !storage->host_block &&
        cm_is_stale(storage, CM_HOST, cm_whole(storage)))
        return false;
    return !search->is_early ||
           (cm_search_fits(search, storage->device_block) &&
            !(storage->flags & CM_BUFFER_PAGEABLE) && own->history.last != own->schedule->latest &&
            (!is_foreseen(own) || own->history.next > own->schedule->now + 2 * search->size));
}

static bool consider(cm_interval *member, const void *context)
{
    choice *made = *(choice *const *)context;
    const cm_search *search = made->search;
    forecast *own =
        search->within ? CM_OWNER(member, forecast, slot) : CM_OWNER(member, forecast, rank);
    const cm_storage *storage = own->storage;
    if (!is_in_use(storage) && cm_is_spillable(storage) && !cm_is_leased(storage->device_block) &&
        suits(search, own)) {
        int grade = grade_of(search, own);
        double score = score_of(search, own);
        if (!made->best || grade > made->grade || (grade == made->grade && score > made->score))
            *made = (choice){search, made->examined, own, grade, score};
    }
    return ++made->examined >= CANDIDATES && (made->best || search->is_early);
}

cm_storage *cm_forecast_choose_victim(const cm_search *search)
{
    schedule *all = &schedules[search->device];
    for (forecast *late; (late = first_due(all->deadlines, all->now));) {
        unrank(late);
        late->is_late = true;
        rank(late);
    }

    choice made = {.search = search}, *context = &made;
    uintptr_t slab = (uintptr_t)search->within;
    if (slab) {
        cm_intervals_find(all->slots, (cm_span){slab, slab}, consider, &context);
    } else { /* both parts of the set have their candidates */
        cm_intervals_find(all->victims, (cm_span){0, all->now}, consider, &context);
        made.examined = 0;
        cm_intervals_find(all->victims, (cm_span){all->now + 1, SIZE_MAX}, consider, &context);
    }
    if (!made.best)
        return NULL;
    all->spills++;
    return made.best->storage;
}

static bool may_come_back(const cm_storage *storage)
{
    return cm_is_spilled(storage) && !storage->is_dropped && !is_in_use(storage);
}

/* It is due once the work before its use is shorter than its upload. Each gets one chance. */
cm_storage *cm_forecast_choose_due(int device, bool *needs_bytes)
{
    schedule *all = &schedules[device];
    for (forecast *next; (next = first_due(all->arrivals, SIZE_MAX)) &&
                         next->history.next < all->now + next->size;) {
        cancel_due(next);
        *needs_bytes = next->history.next_want == WANTS_BYTES;
        if (next->history.next + next->size > all->now && may_come_back(next->storage))
            return next->storage;
    }
    return NULL;
}

cm_storage *cm_forecast_choose_source(int device)
{
    for (forecast *next; (next = first_due(schedules[device].sources, SIZE_MAX));) {
        cancel_due(next);
        if (may_come_back(next->storage) && cm_cache_has_room(device, next->size)) {
            next->returns += next->returns < MOST_RETURNS;
            return next->storage;
        }
    }
    return NULL;
}
