/* What the files of the column calls share. */
#ifndef CM_BATCH_COLUMNS_CALL_H
#define CM_BATCH_COLUMNS_CALL_H

#include "coherence/capacity.h"
#include "coherence/claims.h"
#include "coherence/flow.h"

#include <cmbuffer/columns.h>

#define CM_NO_COLUMN SIZE_MAX /* as a culprit */

enum {
    CM_FEW_COLUMNS = 16
};

typedef enum cm_columns_verb {
    CM_COLUMNS_RESIZE,
    CM_COLUMNS_SELECT,
    CM_COLUMNS_REMOVE
} cm_columns_verb;

/* What becomes of one column. Its claim has the same number. */
typedef struct cm_column_work {
    cm_storage *storage;
    size_t record_size, old_size, new_size;
    cm_side side;         /* who moves records; CM_EITHER_SIDE if only the size changes */
    cm_side home;         /* where they lie: the same, but kernels may work on a spilled shadow */
    bool is_promised;     /* a paint, for the bytes that it gains */
    cm_relocation growth; /* with a storage, if the capacity must rise */
    cm_word *tally;       /* of skipped indices, as kernels see it */
    cm_word *error;       /* likewise */
    cm_block *source;
    cm_block *target;  /* the source itself, a spare, or a block of `growth` */
    cm_block *taken;   /* from the cache, and to go back there */
    bool copies_back;  /* the target is a temporary */
    bool swaps;        /* the target takes the source's place */
    bool passes_on;    /* a later column's target is the block that this one is done with */
    bool begins_group; /* it must wait until all earlier columns have moved */
} cm_column_work;

typedef struct cm_columns_call {
    cm_columns_verb verb;
    const cm_column *columns;
    size_t count;
    const cm_region *region; /* NULL to resize */
    size_t old_records, new_records;
    cm_column_work *work;
    size_t on_host, on_device; /* columns whose records move there */
    int device;
    cm_queue queue;
    cm_claims claims;
    cm_part list;          /* as a region of the first column */
    void *own_list;        /* a copy of a host list that lies in a column */
    cm_block *pinned_list; /* a host list's copy, */
    cm_block *device_list; /* and the copy of that, if it is long */
    cm_block *pairings[CM_DEVICE + 1];
    bool is_frugal; /* memory is short: no doubling, and one column in a group */
    size_t group_start, spare_bytes;
} cm_columns_call;

/* A select reads at random, which is slow across the bus. So a spilled column is copied to its
 * spare first, and selected from there. */
static inline bool cm_column_is_staged(const cm_column_work *work)
{
    return work->copies_back && work->side != work->home;
}

/* What a spare that does not take the column's place must hold. */
static inline size_t cm_column_spare_size(const cm_column_work *work)
{
    return cm_column_is_staged(work) ? work->old_size : work->new_size;
}

static inline size_t cm_columns_rows(const cm_columns_call *call)
{
    return call->region ? call->region->rows : 0;
}

static inline size_t cm_columns_list_bytes(const cm_columns_call *call)
{
    return cm_columns_rows(call) * call->list.shape.list.size;
}

/* Runs `step` on each column's claim. It can count only on the lock of that column. */
static inline cm_status cm_columns_for_each(cm_columns_call *call, cm_claim_step *step)
{
    return cm_claims_for_each(&call->claims, call->count > CM_FEW_COLUMNS, step);
}

static inline cm_columns_call *cm_columns_call_of(cm_claims *set)
{
    return CM_OWNER(set, cm_columns_call, claims);
}

static inline cm_column_work *cm_column_work_of(cm_claims *set, const cm_claim *claim)
{
    return &cm_columns_call_of(set)->work[claim - set->items];
}

#endif
