/* One run of a batch: a claim set with one claim for each stake, under the same number. */
#ifndef CM_BATCH_RUN_H
#define CM_BATCH_RUN_H

#include "batch/batch.h"
#include "coherence/claims.h"
#include "coherence/flow.h"

typedef struct cm_run {
    const cm_batch *batch;
    cm_claims claims;
    cm_queue queue;
    char **slots;
    void *room;         /* for the claims and the slots */
    bool shares_memory; /* between buffers, so any source may be overwritten */
    cm_culprit culprit;
} cm_run;

/* Checks that each region fits the storage that its buffer has now, and is aligned in it. */
cm_status cm_batch_require_storages(const cm_batch *batch, cm_culprit *culprit);

/* Does that, admits all claims, and reserves. */
cm_status cm_run_claim(cm_run *run);

static inline cm_claim *cm_run_claim_of(const cm_run *run, const cm_leg *leg)
{
    return &run->claims.items[leg->stake];
}

/* The block on the side that the claim has by now. */
static inline cm_block *cm_claimed_block(const cm_claim *claim)
{
    return cm_side_block(claim->storage, claim->side);
}

/* A leg as a part of the storage that it has in this run. */
cm_part cm_run_part(const cm_run *run, const cm_entry *entry, int which);

/* Runs a step that may pause on each entry. It may have just the locks of that entry's stakes. */
typedef cm_status cm_entry_step(void *context, const cm_entry *entry);
cm_status cm_run_for_each(const cm_run *run, cm_entry_step *step, void *context);

static inline cm_status cm_run_blame(cm_run *run, const cm_entry *entry, cm_status status)
{
    return status == CM_OK ? CM_OK : cm_batch_blame(run->batch, entry, status, &run->culprit);
}

#endif
