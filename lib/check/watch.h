/* Watching the blocks of storages for writes that nothing declared; watch.c tells how.
 *
 * Only a thread that has the storage's turn, as an operation does, adds or removes watches, and it
 * may read them without the lock. */
#ifndef CM_CHECK_WATCH_H
#define CM_CHECK_WATCH_H

#include "base/heap.h"
#include "geometry/comparison.h"
#include "storage/operation.h"

typedef struct cm_watch {
    struct cm_watch *next; /* of the same storage, newest first */
    cm_block *block;
    cm_side side; /* a single copy counts as the host's */
    int device;
    bool is_retired; /* the storage has left the block, and the watch owns it */
    bool has_guard;
    size_t size; /* the storage's, when the guard was set */

    bool wants_reference;
    char *reference; /* in the same kind of memory as the block; or NULL */
    size_t reference_size;
    cm_span unknown; /* where the reference is out of date through the library's own doing */
    size_t credit;   /* once it reaches the size, a use compares everything */

    /* The lowest offset of a stray write that has yet to be reported. Kernels need pinned memory.
     */
    unsigned long long found_on_host;
    cm_block *found_on_device;
} cm_watch;

/* Comparisons are listed under the lock, and run without it. */
typedef struct cm_watch_job {
    cm_watch *watch;
    cm_comparison comparison;
} cm_watch_job;
typedef CM_ARRAY(cm_watch_job) cm_jobs;

#define CM_EACH_WATCH(watch, storage)                                                              \
    for (cm_watch * (watch) = (storage)->watches; (watch); (watch) = (watch)->next)

/* ---- With the lock held. If `jobs` is NULL, the watch is the host's, and the job is done at once.
 * `operation` may be NULL; its new accesses do not count as open yet. ---- */

/* That of the side's present block, or NULL. */
cm_watch *cm_watch_of(const cm_storage *storage, cm_side side);

/* Whether it has a reference, and the program no right to write at any time. */
bool cm_watch_compares(const cm_watch *watch, const cm_storage *storage);

/* The library has written these bytes, or may yet. */
void cm_watch_forget(cm_watch *watch, cm_span span);

/* These two look for stray writes: in the span, and past the end. */
void cm_watch_compare(cm_jobs *jobs, cm_watch *watch, const cm_storage *storage, cm_span span,
                      const cm_operation *operation);
void cm_watch_compare_guard(cm_jobs *jobs, cm_watch *watch);

/* Poisons the bytes of the span that are not current on that side. */
void cm_watch_poison(cm_jobs *jobs, cm_watch *watch, const cm_storage *storage, cm_span span,
                     const cm_operation *operation);

/* Poisons bytes that are current, and puts them back. */
void cm_watch_hide(cm_jobs *hiding, cm_jobs *restoring, cm_watch *watch, cm_span span);

/* CM_NO_DIFFERENCE if there is none. Resetting needs the watch's jobs to be over. */
size_t cm_watch_finding(const cm_watch *watch);
void cm_watch_reset_finding(cm_watch *watch);

/* ---- Without it ---- */

/* Between these two, no other thread takes watches or references away for lack of memory. */
void cm_watches_hold(void);
void cm_watches_let_go(void);

/* Waits for the pending work on their blocks, runs them, waits, and empties the list. */
void cm_jobs_run(cm_jobs *jobs);

/* Only queues them, as pending work. All are for blocks on the queue's device. */
void cm_jobs_queue(cm_jobs *jobs, const cm_queue *queue);

/* Brings the watches of the operation's storages in line with their blocks and sizes, and their
 * references up to date. Only `at_end` does it take device memory, which the work may need. */
void cm_watches_update(cm_operation *operation, bool at_end);

void cm_watches_free(cm_storage *storage);

/* Gives up the retired blocks, and perhaps `also_references` on the devices. It tells whether there
 * were any. */
bool cm_watches_trim(bool also_references);

#endif
