/* A batch is a list of copies that have been checked and sorted by buffer. It knows handles and
 * offsets, but no storages, so it stays true through swaps. */
#ifndef CM_BATCH_BATCH_H
#define CM_BATCH_BATCH_H

#include "base/array.h"
#include "geometry/boxes.h"
#include "geometry/table.h"
#include "storage/storage.h"

#define CM_NO_NUMBER UINT32_MAX

/* What a batch does with some bytes of a buffer. */
typedef enum cm_role {
    CM_ROLE_READ,
    CM_ROLE_INDICES,
    CM_ROLE_GATHERED, /* read through an index buffer */
    CM_ROLE_OVERWRITTEN,
    CM_ROLE_UPDATED,   /* written with gaps, or combined, so it is fetched first */
    CM_ROLE_SCATTERED, /* the same through an index buffer */
    CM_ROLES
} cm_role;

/* A handle that the copies name, or the root of one. */
typedef struct cm_member {
    cm_buffer *buffer;
    uint32_t root;
    uint32_t stakes[CM_ROLES];
    /* A root's. */
    bool is_read, is_written;
    bool lands_on_device; /* a copy into it has an index buffer */
    bool needs_atomics;   /* one combines into it through an index buffer */
} cm_member;

/* All bytes of one buffer in one role: what a run makes one claim for. It is a root's, except that
 * bytes reached through an index buffer run to the end of their handle, whatever its size. */
typedef struct cm_stake {
    uint32_t member, slot;
    uint32_t error_slot; /* if not 0, a copy into it has an index buffer */
    uint8_t role;
    uint8_t alignment; /* that the buffer's memory must have */
    size_t needed;     /* the size that it must have */
    size_t moved;
    size_t grid_count;
    bool has_gaps; /* or may have: only a survey can then find its bytes */
    cm_grid bytes;
    cm_boxes *boxes; /* unless `bytes` says it all */
} cm_stake;

/* A copy's target or source. */
typedef struct cm_leg {
    cm_shape shape;
    uint32_t stake;
    uint32_t list_stake; /* or CM_NO_NUMBER, without an index buffer */
    size_t list_start;
} cm_leg;

enum {
    CM_TARGET,
    CM_SOURCE
};

/* A copy that is not empty. */
typedef struct cm_entry {
    cm_leg legs[2];
    uint32_t number;   /* among the caller's copies */
    uint32_t own_slot; /* if not 0, the copy is long enough for the copy engine */
    uint8_t combine, type;
    bool is_overwritten; /* its source may overlap a target */
} cm_entry;

/* A list in host memory, and where its copy is. */
typedef struct cm_placed_list {
    const void *indices;
    size_t size, offset;
} cm_placed_list;

typedef struct cm_batch {
    cm_member *members;
    cm_stake *stakes;
    cm_entry *entries;
    uint32_t *long_entries;
    size_t member_count, stake_count, entry_count, long_count, slot_count;
    bool has_index_buffers, overwrites_sources;
    bool has_odd_lists; /* one is aligned only if its buffer's memory is not */
    /* The batch's own. */
    char *lists;
    CM_ARRAY(void *) lists_without_repeats;
    uint32_t *places; /* a hash table of members */
    size_t place_count, member_room, stake_room;
} cm_batch;

/* Whose names a failure's message gives. */
typedef struct cm_culprit {
    const cm_buffer *target, *source;
} cm_culprit;

/* Finds the members of a zeroed batch. Whatever the status, cm_batch_free() follows. */
cm_status cm_batch_gather(cm_batch *batch, const cm_copy *copies, size_t count,
                          cm_culprit *culprit);

/* The one place where handles become storages; a cm_storage_at for a batch's members. */
static inline cm_storage *cm_batch_storage(const void *batch, size_t member)
{
    return ((const cm_batch *)batch)->members[member].buffer->root->storage;
}

/* Makes the entries and stakes, anew if need be. The members must be locked. */
cm_status cm_batch_resolve(cm_batch *batch, const cm_copy *copies, size_t count,
                           cm_culprit *culprit);

/* Then finds the stakes' bytes, and which sources overlap a target. */
cm_status cm_batch_survey(cm_batch *batch, cm_culprit *culprit);

/* Points the entries to the batch's own copies of their lists in host memory. */
cm_status cm_batch_keep_lists(cm_batch *batch);

/* Adds a buffer that holds the batch's table, as slot 0. */
cm_status cm_batch_add_table(cm_batch *batch, cm_buffer *table, size_t size);

void cm_batch_free(cm_batch *batch);

/* Says that the noted cause is about `entry`, and passes `status` on. */
cm_status cm_batch_blame(const cm_batch *batch, const cm_entry *entry, cm_status status,
                         cm_culprit *culprit);

static inline bool cm_role_writes(unsigned role)
{
    return role >= CM_ROLE_OVERWRITTEN;
}

static inline bool cm_role_is_open_ended(unsigned role)
{
    return role == CM_ROLE_GATHERED || role == CM_ROLE_SCATTERED;
}

static inline bool cm_leg_has_index_buffer(const cm_leg *leg)
{
    return leg->list_stake != CM_NO_NUMBER;
}

static inline cm_span cm_leg_list(const cm_leg *leg)
{
    return (cm_span){leg->list_start,
                     leg->list_start + leg->shape.grid.rows * leg->shape.list.size};
}

static inline uint32_t cm_batch_root(const cm_batch *batch, uint32_t stake)
{
    return batch->members[batch->stakes[stake].member].root;
}

#define CM_EACH_ENTRY(entry, batch)                                                                \
    for (cm_entry * (entry) = (batch)->entries; (entry) < (batch)->entries + (batch)->entry_count; \
         (entry)++)

#endif
