/* What a step remembers: for each key that it has met lately, the cast and perhaps a recording. */
#ifndef CM_STEP_KEYS_H
#define CM_STEP_KEYS_H

#include "step/stand_ins.h"

enum {
    CM_KEYS = 48,
    CM_RECORDINGS = 16
};

typedef struct cm_key {
    uint64_t last_run; /* 0 if the place is empty */
    uint64_t sightings;
    int device;
    size_t size;
    void *arguments;
    const char *obstacle;
    uint64_t digest;        /* checking mode's; 0 if there is none */
    cm_recording recording; /* just the cast, while it has no graph */
} cm_key;

typedef struct cm_keys {
    cm_key places[CM_KEYS];
    uint64_t runs;
    cm_blocks temporaries; /* which the recordings share */
} cm_keys;

/* The next key after `after`, which may be NULL, with these arguments and its buffers in place.
 * Those whose buffers or plans have ended go. */
cm_key *cm_keys_find(cm_keys *keys, const cm_key *after, const void *arguments, size_t size,
                     int device);

/* Takes the cast over, in place of the key that has gone unused for longest. NULL if memory runs
 * out. */
cm_key *cm_keys_add(cm_keys *keys, const void *arguments, size_t size, int device, cm_cast *cast);

/* Takes the recording over. */
void cm_keys_keep(cm_keys *keys, cm_key *key, cm_recording *recording);

void cm_keys_drop(cm_keys *keys, cm_key *key);

/* Drops the recordings that hold memory, or all keys. */
void cm_keys_trim(cm_keys *keys, bool drops_all);

/* Gives back the temporaries that no recording uses. */
void cm_keys_tidy(cm_keys *keys);

#endif
