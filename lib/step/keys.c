#include "step/keys.h"

#include "memory/cache.h"

#include <stdlib.h>
#include <string.h>

#define EACH_KEY(key, keys)                                                                        \
    for (cm_key * (key) = (keys)->places; (key) < (keys)->places + CM_KEYS; (key)++)

static bool is_used(const cm_keys *keys, const cm_block *block)
{
    for (size_t i = 0; i < CM_KEYS; i++)
        CM_EACH (used, keys->places[i].recording.temporaries)
            if (*used == block)
                return true;
    return false;
}

void cm_keys_tidy(cm_keys *keys)
{
    cm_blocks *blocks = &keys->temporaries;
    size_t kept = 0; /* in order, so that a recording that is made again gets the same ones */
    CM_EACH (block, *blocks)
        if (is_used(keys, *block))
            blocks->items[kept++] = *block;
        else
            cm_cache_give(*block);
    blocks->count = kept;
}

static void empty(cm_key *key)
{
    cm_recording_free(&key->recording);
    free(key->arguments);
    *key = (cm_key){0};
}

void cm_keys_drop(cm_keys *keys, cm_key *key)
{
    bool had_temporaries = key->recording.temporaries.count > 0;
    empty(key);
    if (had_temporaries)
        cm_keys_tidy(keys);
}

cm_key *cm_keys_find(cm_keys *keys, const cm_key *after, const void *arguments, size_t size,
                     int device)
{
    for (size_t i = after ? (size_t)(after - keys->places) + 1 : 0; i < CM_KEYS; i++) {
        cm_key *key = &keys->places[i];
        if (!key->last_run || key->size != size || key->device != device ||
            (size && memcmp(key->arguments, arguments, size) != 0))
            continue;
        if (!cm_cast_is_alive(&key->recording.cast))
            cm_keys_drop(keys, key);
        else if (cm_cast_is_in_place(&key->recording.cast))
            return key;
    }
    return NULL;
}

/* Gives the number of keys with a graph, or without one, and the oldest of them. */
static size_t find_oldest(cm_keys *keys, bool with_graph, cm_key **oldest)
{
    size_t count = 0;
    EACH_KEY (key, keys)
        if (!!key->recording.graph == with_graph &&
            (count++ == 0 || key->last_run < (*oldest)->last_run))
            *oldest = key;
    return count;
}

cm_key *cm_keys_add(cm_keys *keys, const void *arguments, size_t size, int device, cm_cast *cast)
{
    void *copy = cm_reallocate(NULL, size + 1);
    if (!copy) {
        cm_cast_free(cast);
        return NULL;
    }
    cm_key *key = keys->places;
    find_oldest(keys, false, &key);
    empty(key);
    *key = (cm_key){keys->runs,
                    1,
                    device,
                    size,
                    size ? memcpy(copy, arguments, size) : copy,
                    .recording.cast = *cast};
    *cast = (cm_cast){0};
    return key;
}

void cm_keys_keep(cm_keys *keys, cm_key *key, cm_recording *recording)
{
    cm_recording_free(&key->recording);
    key->recording = *recording;
    *recording = (cm_recording){0};
    EACH_KEY (other, keys)
        if (other != key && other->recording.graph && !cm_cast_is_alive(&other->recording.cast))
            empty(other);
    cm_key *oldest = key;
    if (find_oldest(keys, true, &oldest) > CM_RECORDINGS)
        empty(oldest);
}

void cm_keys_trim(cm_keys *keys, bool drops_all)
{
    EACH_KEY (key, keys)
        if (drops_all || key->recording.temporaries.count > 0 || key->recording.tables.count > 0)
            empty(key);
    cm_keys_tidy(keys);
    free(keys->temporaries.items);
    keys->temporaries = (cm_blocks){0};
}
