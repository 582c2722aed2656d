/* What the layers below step/ know of steps. While a step's body runs, its thread has an
 * *observer*, which hears of each public call, and may put stand-ins in the place of its buffers.
 */
#ifndef CM_BASE_HOOKS_H
#define CM_BASE_HOOKS_H

#include <cmbuffer/access.h>
#include <stdatomic.h>

struct cm_block;
struct cm_claims;
struct cm_queue;

/* Tells whether a buffer or plan still lives, without keeping it alive. */
typedef struct cm_token {
    atomic_long holders;
    atomic_bool has_ended;
} cm_token;
typedef _Atomic(cm_token *) cm_token_slot;

/* The token in `slot`, which is made if need be; NULL if memory runs out. */
cm_token *cm_token_hold(cm_token_slot *slot);
void cm_token_drop(cm_token *token); /* NULL is fine */
void cm_token_end(cm_token_slot *slot);

/* What a public call does, as far as a recording can hold it. */
typedef enum cm_deed {
    CM_DEED_OTHER,
    CM_DEED_ASK,
    CM_DEED_ASK_SHADOW,
    CM_DEED_SWAP,
    CM_DEED_UPLOAD,
    CM_DEED_DOWNLOAD,
    CM_DEED_FILL,
    CM_DEED_COPY,
} cm_deed;

typedef struct cm_notice {
    cm_deed deed;
    const char *obstacle;    /* with CM_DEED_OTHER, what the body does: "resizes a buffer" */
    const cm_stream *stream; /* NULL if the call takes none */
    cm_buffer **buffers;     /* some may be NULL */
    size_t count;
    cm_token_slot *token; /* of a plan */
    const void *detail;   /* what else the call's work depends on */
    size_t detail_size;
} cm_notice;

typedef struct cm_observer {
    /* Comes before the call takes a lock. A failure is the call's. */
    cm_status (*notice)(const cm_notice *notice);
    /* These are true if the observer has done the call's work itself. */
    bool (*acquire)(const cm_request *requests, size_t count, cm_stream stream, cm_access *out,
                    cm_status *status);
    bool (*release)(cm_access *accesses, size_t count, cm_status *status);
    bool (*provide)(cm_buffer *made, cm_status *status);
    bool (*count_reference)(cm_buffer *buffer, int change);
    /* For work on a recorded queue: around a claim set, and in place of the caches. */
    void (*begin_work)(const struct cm_claims *set);
    void (*end_work)(const struct cm_claims *set, cm_status status);
    cm_status (*take)(int kind, size_t size, struct cm_block **out);
    void (*give)(struct cm_block *block);
} cm_observer;

extern _Thread_local struct cm_hooks {
    const cm_observer *observer;
    const struct cm_queue *recorded; /* what the stream that is being recorded passes for */
    bool is_unchecked;               /* checking mode leaves a recording alone */
} cm_hooks;

/* While this is 0, no call looks any further. */
extern __attribute__((visibility("hidden"))) atomic_int cm_live_steps;

static inline const cm_observer *cm_observing(void)
{
    return atomic_load_explicit(&cm_live_steps, memory_order_relaxed) ? cm_hooks.observer : NULL;
}

/* For a call that no recording can hold. */
static inline cm_status cm_notice_obstacle(const char *obstacle)
{
    const cm_observer *observer = cm_observing();
    return observer ? observer->notice(&(cm_notice){.obstacle = obstacle}) : CM_OK;
}

/* Makes idle steps give their memory back to the caches; `for_good` ends their streams too. NULL
 * until there has been a step. */
extern void (*_Atomic cm_trim_steps)(bool for_good);

#endif
