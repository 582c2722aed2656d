#include "memory/quarantine.h"

#include "base/mutex.h"

#include <string.h>

enum {
    PLACES = 64
};

/* Oldest first. */
static struct place {
    const void *owner;
    cm_block *block;
    bool is_borrowed;
} places[PLACES];
static size_t count;
static cm_mutex lock;

static cm_block *take_oldest(const void *owner)
{
    for (size_t i = 0; i < count; i++)
        if (!places[i].is_borrowed && (!owner || places[i].owner == owner)) {
            cm_block *block = places[i].block;
            memmove(places + i, places + i + 1, (--count - i) * sizeof *places);
            return block;
        }
    return NULL;
}

cm_block *cm_quarantine_add(const void *owner, cm_block *block)
{
    cm_mutex_lock(&lock);
    size_t owned = 0;
    for (size_t i = 0; i < count; i++)
        owned += places[i].owner == owner;
    bool has_enough = owned == CM_QUARANTINED_PER_OWNER, is_full = has_enough || count == PLACES;
    cm_block *leaving = is_full ? take_oldest(has_enough ? owner : NULL) : NULL;
    if (is_full && !leaving)
        leaving = block;
    else
        places[count++] = (struct place){owner, block, false};
    cm_mutex_unlock(&lock);
    return leaving;
}

cm_block *cm_quarantine_take(const void *owner)
{
    cm_mutex_lock(&lock);
    cm_block *block = take_oldest(owner);
    cm_mutex_unlock(&lock);
    return block;
}

size_t cm_quarantine_borrow(const void *owner, cm_block *out[CM_QUARANTINED_PER_OWNER])
{
    size_t borrowed = 0;
    cm_mutex_lock(&lock);
    for (struct place *place = places; place < places + count; place++)
        if (place->owner == owner && !place->is_borrowed) {
            place->is_borrowed = true;
            out[borrowed++] = place->block;
        }
    cm_mutex_unlock(&lock);
    return borrowed;
}

void cm_quarantine_return(const cm_block *block)
{
    cm_mutex_lock(&lock);
    for (struct place *place = places; place < places + count; place++)
        place->is_borrowed &= place->block != block;
    cm_mutex_unlock(&lock);
}
