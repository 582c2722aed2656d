#include "batch/aliases.h"

#include "base/heap.h"
#include "coherence/aliasing.h"

#include <stdlib.h>

typedef struct holding {
    cm_span addresses;
    const cm_storage *storage;
} holding;

static bool has_wrapped_memory(const cm_claims *set)
{
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        if (claim->storage->exposed)
            for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
                const cm_block *block = cm_own_block(claim->storage, side);
                if (block && block->kind == CM_BLOCK_WRAPPED)
                    return true;
            }
    return false;
}

/* Memory that was never exposed cannot have been wrapped. */
static size_t list_holdings(const cm_claims *set, holding *out)
{
    size_t count = 0;
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
            const cm_block *block = cm_own_block(claim->storage, side);
            if (block && cm_is_exposed(claim->storage, side))
                out[count++] =
                    (holding){cm_place_addresses(&block->place, claim->bounds), claim->storage};
        }
    return count;
}

static int compare_holdings(const void *left, const void *right)
{
    size_t a = ((const holding *)left)->addresses.start,
           b = ((const holding *)right)->addresses.start;
    return (a > b) - (a < b);
}

static bool any_are_shared(holding *holdings, size_t count)
{
    qsort(holdings, count, sizeof *holdings, compare_holdings);
    for (const holding *furthest = holdings, *next = holdings + 1; next < holdings + count;
         next++) {
        if (next->storage != furthest->storage && next->addresses.start < furthest->addresses.end)
            return true;
        if (next->addresses.end > furthest->addresses.end)
            furthest = next;
    }
    return false;
}

static cm_status require_list_apart(const cm_claims *set, const cm_leg *leg)
{
    cm_storage *list = set->items[leg->list_stake].storage;
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        if ((claim->writes || claim->needs & CM_NEEDS_FETCH) && claim->storage != list &&
            cm_storage_aliases(list, CM_DEVICE, cm_leg_list(leg), cm_claim_addresses(claim)))
            return cm_fail(CM_ERROR_INVALID,
                           "the index list lies within memory that the batch changes");
    return CM_OK;
}

cm_status cm_run_find_aliases(cm_run *run)
{
    const cm_claims *set = &run->claims;
    run->shares_memory = false;
    if (!has_wrapped_memory(set))
        return CM_OK;
    holding *holdings = cm_reallocate(NULL, 2 * set->count * sizeof *holdings);
    if (!holdings)
        return CM_ERROR_HOST_MEMORY;
    run->shares_memory = any_are_shared(holdings, list_holdings(set, holdings));
    free(holdings);
    if (!run->shares_memory)
        return CM_OK;
    CM_EACH_ENTRY (entry, run->batch)
        for (const cm_leg *leg = entry->legs; leg < entry->legs + 2; leg++)
            if (cm_leg_has_index_buffer(leg))
                CM_TRY(cm_run_blame(run, entry, require_list_apart(set, leg)));
    return CM_OK;
}
