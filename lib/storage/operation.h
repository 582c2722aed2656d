/* An operation is a call of the library's, as data: which bytes it uses and how, and its work.
 * cm_submit() runs it. From the moment that it is admitted until it ends, its uses lie in their
 * storages, where other threads' operations see them and wait if they conflict. */
#ifndef CM_STORAGE_OPERATION_H
#define CM_STORAGE_OPERATION_H

#include "storage/accesses.h"

/* A region of a buffer, as the caller named it. */
typedef struct cm_part {
    cm_buffer *buffer, *list_buffer; /* the second holds its indices, or is NULL */
    cm_shape shape;                  /* in the storage's offsets */
    cm_span list_span;
    size_t end, list_end; /* of the buffers' windows, when the region was resolved */
    cm_storage *storage, *list_storage;

    /* What the call does with it, for checking mode. */
    bool reads;       /* so it is a mistake if nothing there was ever written */
    bool writes;      /* a source's bytes; so it is a mistake to write one twice... */
    uint8_t combine;  /* ...unless both parts have the same number here, and it is not 0 */
    bool is_unpadded; /* it is a mistake if its index buffer skips */
    uint32_t copy;    /* its number in a batch */
} cm_part;

/* Checks a region against its buffer's size. This reads a host list, and so takes no lock. */
cm_status cm_part_resolve(cm_part *part, cm_buffer *buffer, const cm_region *region);

/* Two of its refusals: of an index buffer that was freed, and of one too short for the list. */
cm_status cm_require_index_buffer(const cm_buffer *indices);
cm_status cm_refuse_indices(const cm_buffer *indices, cm_span window, const cm_shape *shape);

/* With the lock held, finds its storages. CM_AGAIN if a size has changed since. */
cm_status cm_part_bind(cm_part *part);

/* What an operation's own work does to some bytes. Nothing is ordered or recorded for CM_NO_WORK.
 */
typedef enum cm_mode {
    CM_NO_WORK,
    CM_READS,
    CM_WRITES
} cm_mode;

/* What becomes of the state of those bytes. */
typedef enum cm_outcome {
    CM_STAYS,
    CM_BECOMES_NEWER, /* on the side of the use */
    CM_BECOMES_SYNCED,
    CM_BECOMES_WRITTEN, /* only unwritten bytes become newer */
} cm_outcome;

/* What an operation does with some bytes on one side of one storage. */
typedef struct cm_use {
    cm_storage *storage;
    cm_footprint bytes;
    cm_side side; /* it is made if it is missing; CM_NO_SIDE needs none */
    uint8_t mode, outcome;
    uint8_t intent; /* if not 0, the use stays open as an access, and the program does the work */

    bool fetches;      /* stale bytes of the bounding range, or of each box's, are brought first */
    bool zeroes;       /* and unwritten ones get their zeros */
    bool by_cpu;       /* the calling thread touches the bytes, and not the stream */
    bool is_exclusive; /* it is about the whole storage, and its owner minds the open accesses */
    bool is_source;    /* to open accesses it reads the bytes wherever they are */
    bool mirrors;      /* it writes only what the other side has, so to open accesses it reads */
    bool keeps_values; /* it writes, but not so that a buffer with the same memory would miss it */
    bool resizes;      /* the operation will change the storage's size */
    bool counts_skips; /* kernels will pick its records by an index buffer */
    bool gets_list_error; /* kernels will write it by a call with an index buffer */

    /* cm_submit() sets the rest. */
    bool is_stale, lacks_zeros, changes_state, awaits_block;
    uint32_t reserved; /* changes of the storage's ranges */
    cm_span bounds;
    cm_open *open;
    struct cm_operation *operation;
    cm_link link;
} cm_use;

/* How hard an operation tries to do with less memory, after attempts that ran out of it. */
typedef enum cm_shortage {
    CM_NO_SHORTAGE,
    CM_FRUGAL, /* it asks for no more than it needs */
    CM_ALONE,  /* under a budget: no other runs meanwhile, and spilled storages stay so if they can
                */
    CM_ALL_SPILLED, /* the same, after its own storages were spilled too */
} cm_shortage;

typedef struct cm_operation cm_operation;

/* The stages of an operation, in order. All but `describe` may be NULL. After a restart they are
 * called again from the first. Only `work` and `commit` may change a buffer's values or its size.
 */
typedef struct cm_stages {
    /* Checks the arguments. */
    cm_status (*resolve)(cm_operation *operation);
    /* With the lock held: adds the uses, and refuses what it must. It is called anew after a wait
     * for another thread's operation. */
    cm_status (*describe)(cm_operation *operation);
    /* Does whatever can fail for lack of memory. The sides exist, and the stream has been ordered.
     */
    cm_status (*prepare)(cm_operation *operation);
    /* Queues the work, or does it. Stale bytes have been fetched. Only the device can make it fail.
     */
    cm_status (*work)(cm_operation *operation);
    /* After a failure of the last two, or between them. */
    void (*undo)(cm_operation *operation);
    /* With the lock held, after the outcomes have been set. */
    void (*commit)(cm_operation *operation);
    /* For checking mode: gives the parts by number, with their storages. False after the last. */
    bool (*get_part)(const cm_operation *operation, size_t number, cm_part *out);
} cm_stages;

#define CM_NO_CULPRIT SIZE_MAX

/* It is the first member of a struct that holds the call's arguments. */
struct cm_operation {
    const cm_stages *stages;
    const cm_queue *queue; /* NULL if it is all the host's */
    cm_use *uses;          /* the owner supplies the room */
    bool is_transfer;      /* an explicit one, for checking mode */
    bool is_launch;        /* its accesses are those of cm_launch() */

    /* The stages set these. They start out zero each time that `describe` is called. */
    size_t use_count;
    bool has_work;      /* without it, `prepare` and `work` are left out */
    bool waits;         /* the call returns only when the work has finished */
    bool has_finished;  /* `work` has seen to that itself */
    bool can_be_frugal; /* it has asked for more memory than it needs */

    /* What a failure is about. */
    size_t failed_use, failed_part;

    /* cm_submit() sets the rest. */
    cm_shortage shortage;
    uint64_t number; /* among those that have had to wait, in the order of their arrival; or 0 */
    uint64_t ordered_at;
    uint64_t waited; /* nanoseconds that the report does not have yet */
    int restarts;
    bool is_waiting, needs_memory, needs_order, needs_bytes, has_begun_work;
    cm_link temporaries;     /* blocks that were borrowed for work on the queue */
    cm_link cpu_temporaries; /* and for the calling thread */
    cm_link retired;         /* blocks that storages have left */
};

/* Adds a use of no flags, for the caller to set. */
static inline cm_use *cm_add_use(cm_operation *operation, cm_storage *storage, cm_side side,
                                 cm_footprint bytes, cm_mode mode)
{
    cm_use *use = &operation->uses[operation->use_count++];
    *use = (cm_use){.storage = storage, .bytes = bytes, .side = side, .mode = (uint8_t)mode};
    return use;
}

static inline cm_use *cm_add_part(cm_operation *operation, const cm_part *part, cm_side side,
                                  cm_mode mode)
{
    return cm_add_use(operation, part->storage, side,
                      (cm_footprint){cm_shape_footprint(&part->shape), NULL}, mode);
}

static inline cm_use *cm_add_exclusive(cm_operation *operation, cm_storage *storage, cm_side side,
                                       cm_mode mode)
{
    cm_use *use = cm_add_use(operation, storage, side, cm_footprint_of(cm_whole(storage)), mode);
    use->is_exclusive = true;
    return use;
}

/* Adds the use of the part's index buffer, if it has one. */
void cm_add_list(cm_operation *operation, const cm_part *part);

/* Once the sides exist: points the part's shape to its index buffer, and to the counters. `written`
 * has a use with `gets_list_error`, and the part's own storage one with `counts_skips`. */
cm_status cm_part_point_to_list(cm_part *part, const cm_storage *written);

#define CM_EACH_USE(use, operation)                                                                \
    for (cm_use * (use) = (operation)->uses; (use) < (operation)->uses + (operation)->use_count;   \
         (use)++)

/* Whether it gives its bytes new values, as far as open accesses and other buffers are concerned.
 */
static inline bool cm_use_writes(const cm_use *use)
{
    return (use->mode == CM_WRITES && !use->mirrors) || use->outcome != CM_STAYS;
}

/* The same, but fetches and mirrors count too. */
static inline bool cm_use_changes_bytes(const cm_use *use)
{
    return use->mode == CM_WRITES || use->outcome != CM_STAYS || use->is_stale || use->lacks_zeros;
}

/* The block that the use is on, once the sides exist. */
static inline cm_block *cm_use_block(const cm_use *use)
{
    return cm_side_block(use->storage, use->side);
}

/* ---- With the lock held ---- */

/* Whether the open accesses leave room for a use that is not exclusive. */
cm_status cm_use_allow_beside_accesses(const cm_use *use, const cm_queue *queue);

/* In how many ranges of the footprint some of `states` occur. */
uint32_t cm_count_spans_with(const cm_storage *storage, const cm_footprint *bytes,
                             cm_states states);

/* Gives the footprint's bytes whose state is in `from` the state `to`. That takes one reserved
 * change for each range that the function above counts. */
void cm_set_states(cm_ranges *ranges, const cm_footprint *bytes, cm_states from, cm_states to);

static inline bool cm_has_states(const cm_storage *storage, const cm_footprint *bytes,
                                 cm_states states)
{
    return storage->ranges.states & states && cm_count_spans_with(storage, bytes, states) > 0;
}

/* Once the budget has proved too small for the operation, it uses spilled storages where they are.
 */
static inline bool cm_leaves_spilled(const cm_operation *operation, const cm_storage *storage)
{
    return operation->shortage >= CM_ALONE && cm_is_spilled(storage) && storage->access_count == 0;
}

/* Where fills, writes and copies land. Only the device can follow an index buffer. */
static inline cm_side cm_landing_side(const cm_operation *operation, const cm_storage *storage,
                                      bool has_index_buffer)
{
    bool suits_device = has_index_buffer || cm_lives_on_device(storage);
    return suits_device && !cm_leaves_spilled(operation, storage) ? CM_DEVICE : CM_HOST;
}

/* Puts the uses into their storages, and takes them out. An operation counts as running in between,
 * unless it `is_waiting`. */
void cm_operation_enter(cm_operation *operation);
void cm_operation_leave(cm_operation *operation);

/* Whether an operation that is under way has a use there. */
bool cm_is_being_used(const cm_storage *storage, cm_span span, bool only_for_writing);

/* Whether another thread's operation must finish first. */
bool cm_operation_must_wait(const cm_operation *operation);

/* Sleeps until something changes, as cm_await_change() does, and keeps its place in the line. It
 * leaves `is_waiting` set. */
void cm_operation_wait(cm_operation *operation);

/* Keeps all other operations from starting, from now until the next call with NULL. */
void cm_operation_set_alone(const cm_operation *operation);
const cm_operation *cm_operation_that_is_alone(void);

#endif
