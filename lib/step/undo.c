#include "step/undo.h"

#include "coherence/claims.h"
#include "coherence/flow.h"
#include "memory/budget.h"
#include "memory/cache.h"

static cm_storage *storage_at(const void *saved, size_t unused)
{
    (void)unused;
    return ((const cm_saved *)saved)->storage;
}

/* The claim is a write, so that the launch also follows other streams' reads. */
static cm_status attempt(cm_claims *set, const cm_saved *saved, bool restores)
{
    cm_claim *claim = cm_claims_next(set);
    *claim = (cm_claim){.storage = saved->storage,
                        .bytes = cm_grid_of(saved->span),
                        .bounds = saved->span,
                        .side = CM_DEVICE,
                        .writes = true,
                        .exclusive = true};
    CM_TRY(cm_claims_admit(set, claim));
    CM_TRY(cm_claims_reserve(set));
    CM_TRY(cm_claims_order(set));
    cm_part part = {.storage = saved->storage, .shape = cm_shape_of(saved->span)};
    cm_endpoint side = cm_side_endpoint(&part, CM_DEVICE),
                copy = cm_block_endpoint(saved->copy, part.shape.size);
    return cm_flow_run(&(cm_flow){restores ? &side : &copy, restores ? &copy : &side,
                                  .queue = set->queue, .uncounted = true});
}

static cm_status copy(const cm_saved *saved, bool restores, const cm_queue *queue)
{
    cm_claims set;
    cm_claim claim;
    cm_storage *locked;
    cm_status status;
    cm_claims_init(&set, &claim, &locked);
    do {
        cm_claims_lock(&set, storage_at, saved, 1);
        set.queue = queue;
        status = attempt(&set, saved, restores);
    } while (cm_claims_end(&set, &status));
    return status;
}

/* Spilling for the copy could take a buffer of the step's, and costs host memory too. */
static cm_status take_copy(size_t size, const cm_queue *queue, bool must, cm_block **out)
{
    if (!cm_has_budget() && !must)
        return cm_cache_take(CM_BLOCK_DEVICE, queue->device, size, queue, out);
    *out = cm_cache_try_take(CM_BLOCK_DEVICE, queue->device, size, queue);
    return *out ? CM_OK : cm_cache_take(CM_BLOCK_PINNED, queue->device, size, queue, out);
}

cm_status cm_save(cm_storage *storage, cm_span span, const cm_queue *queue, bool must,
                  cm_saved *out)
{
    *out = (cm_saved){storage, span, NULL};
    CM_TRY(take_copy(cm_span_size(span), queue, must, &out->copy));
    return copy(out, false, queue);
}

cm_status cm_restore(const cm_saved *saved, const cm_queue *queue)
{
    return saved->copy ? copy(saved, true, queue) : CM_OK;
}

void cm_saved_free(cm_saved *saved)
{
    cm_cache_give(saved->copy);
    saved->copy = NULL;
}
