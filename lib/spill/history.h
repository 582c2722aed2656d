/* When a storage was used, and so when it will be. Time is counted in the bytes that calls have
 * used, which is roughly how long their kernels take. */
#ifndef CM_SPILL_HISTORY_H
#define CM_SPILL_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

enum {
    CM_GAPS = 16
};

/* What a use needs on the device. */
typedef enum cm_want {
    CM_WANTS_NOTHING,
    CM_WANTS_MEMORY,
    CM_WANTS_BYTES,
} cm_want;

typedef struct cm_history {
    uint64_t last, next;    /* equal until there has been a gap */
    uint64_t gaps[CM_GAPS]; /* between uses, newest first */
    uint8_t wants[CM_GAPS]; /* of the uses that ended them */
    uint8_t uses;           /* up to one more than there are gaps */
    uint8_t next_want;
    uint16_t hits; /* a bit for each use that came when it was expected, newest lowest */
} cm_history;

void cm_history_note(cm_history *history, uint64_t now, cm_want want);

/* Whether `next` can be trusted, since uses have come about when they were expected. */
bool cm_history_is_regular(const cm_history *history);

#endif
