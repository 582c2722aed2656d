#include "coherence/turns.h"

#include <semaphore.h>

typedef struct cm_follower {
    struct cm_follower *next;
    sem_t turn;
} follower;

static _Thread_local int held_sets;

static bool changes_bytes(const cm_claim *claim)
{
    return claim->writes || claim->mirrors || claim->needs & (CM_NEEDS_FETCH | CM_NEEDS_ZEROS);
}

static bool conflict(const cm_claim *a, const cm_claim *b)
{
    return a->exclusive || b->exclusive ||
           (cm_span_overlaps(a->bounds, b->bounds) && (changes_bytes(a) || changes_bytes(b)));
}

static bool comes_before(const cm_claims *other, const cm_claims *set)
{
    return !other->is_queued || !set->seniority || other->seniority < set->seniority;
}

cm_claims *cm_turns_find_earlier(const cm_claims *set, const cm_claim *claim)
{
    for (const cm_claim *held = claim->storage->held; held; held = held->next_held)
        if (comes_before(held->set, set) && conflict(held, claim))
            return held->set;
    return NULL;
}

bool cm_turns_holds_any(void)
{
    return held_sets > 0;
}

void cm_turns_hold(cm_claims *set)
{
    if (set->is_held)
        return;
    set->is_held = true;
    held_sets++;
    atomic_store_explicit(&set->followers, NULL, memory_order_relaxed);
    for (cm_claim *claim = set->items; claim < set->items + set->count; claim++) {
        claim->set = set;
        claim->next_held = claim->storage->held;
        claim->storage->held = claim;
    }
}

void cm_turns_end(cm_claims *set)
{
    if (!set->is_held)
        return;
    set->is_held = set->is_queued = false;
    held_sets--;
    for (size_t i = 0; i < set->locks.count; i++)
        for (cm_claim **link = &set->locks.storages[i]->held; *link;)
            if ((*link)->set == set)
                *link = (*link)->next_held;
            else
                link = &(*link)->next_held;
    for (follower *waiting = set->followers, *next; waiting; waiting = next) {
        next = waiting->next;
        sem_post(&waiting->turn);
    }
}

void cm_turns_queue(cm_claims *set)
{
    static _Atomic uint64_t last_seniority;
    cm_claims *earlier = NULL;
    for (size_t i = 0; !earlier; i++)
        earlier = cm_turns_find_earlier(set, &set->items[i]);
    if (!set->seniority)
        set->seniority = ++last_seniority;
    set->is_queued = true;
    cm_turns_hold(set);

    follower self;
    sem_init(&self.turn, 0, 0);
    self.next = atomic_exchange(&earlier->followers, &self);
    cm_locks_release(&set->locks);
    while (sem_wait(&self.turn) != 0) /* a signal came */
        continue;
    sem_destroy(&self.turn);
    cm_locks_retake(&set->locks);
    cm_turns_end(set);
}
