/* Checking mode's watch on a block. Bytes that may rightly change have an *excuse*. A *look* reads
 * bytes and holds them against the reference, except those that have an excuse at any time between
 * its beginning and its end. The lock of the block's owner guards all of it; nothing here pauses.
 */
#ifndef CM_MEMORY_WATCH_H
#define CM_MEMORY_WATCH_H

#include "geometry/intervals.h"
#include "memory/block.h"
#include "track/reference.h"

typedef struct cm_excuse {
    cm_interval bounds;
    cm_grid bytes;
    cm_span focus; /* what to look at afterwards */
} cm_excuse;

typedef struct cm_look {
    cm_link link;
    cm_span span;
    cm_marks counted;
    cm_block *copy; /* if it is queued: scratch memory, with the copy as its use */
    uint64_t stream_id;
} cm_look;

/* Bytes that were written lately, and what is still owed to all of them. */
typedef struct cm_recent {
    cm_span span;
    enum {
        CM_SETTLED,
        CM_TO_COMPARE,
        CM_TO_LEARN
    } debt;
} cm_recent;

enum {
    CM_RECENTS = 8
};

typedef struct cm_watch {
    cm_reference reference;
    size_t extent; /* nothing beyond it was ever written */
    cm_span guard; /* has its own check */
    cm_interval *excuses;
    cm_link looks;
    size_t look_count;
    size_t finding; /* the lowest offset that changed with no excuse, or CM_NO_DIFFERENCE */
    size_t swept;
    cm_recent recents[CM_RECENTS]; /* newest first */
    bool was_lent;                 /* until then, no one has a pointer to misuse */
    bool is_blind;
} cm_watch;

/* Without memory, the block goes unwatched. */
void cm_watch_start(cm_block *block);
void cm_watch_stop(cm_block *block);

/* Follow the size of a stable block. */
cm_status cm_watch_grow(cm_block *block);
void cm_watch_cut(cm_block *block);

/* What to look at for a use of `size` bytes in `bounds`: not much more than it costs anyway. */
cm_span cm_focus(cm_span bounds, size_t size);

void cm_watch_forget(cm_watch *watch, const cm_grid *bytes);
void cm_watch_note_recent(cm_watch *watch, cm_recent recent);

/* Looks that are queued on `behind`, which may be NULL, come first and still count. Without memory
 * this gives NULL, and the watch is blind from then on. */
cm_excuse *cm_watch_excuse(cm_watch *watch, const cm_grid *bytes, cm_span focus,
                           const cm_queue *behind);
void cm_watch_end_excuse(cm_watch *watch, cm_excuse *excuse); /* NULL is fine */
bool cm_watch_has_excuse(const cm_watch *watch, cm_span span);

/* For a look that runs on `queue`, or at once if that is NULL. False if no byte would count. */
bool cm_watch_begin_look(cm_block *block, cm_look *look, cm_span span, const cm_queue *queue);

/* `bytes` is what the look saw, or NULL if it failed. */
void cm_watch_end_look(cm_watch *watch, cm_look *look, const void *bytes);

/* Asks the back end which work has finished, and ends the queued looks that have. */
void cm_watch_catch_up(cm_block *block);

/* Makes the looks under way count for nothing. */
void cm_watch_void_looks(cm_watch *watch);

#endif
