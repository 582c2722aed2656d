#include "batch/aliases.h"

#include "base/heap.h"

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

/* Memory that the run writes or fetches. A list's own storage does not count against it. */
typedef struct change {
    holding own;
    holding furthest;  /* of all that start no later */
    size_t others_end; /* the same, without the storage of `furthest` */
} change;

static size_t list_changes(const cm_claims *set, change *out)
{
    size_t count = 0;
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++)
        if ((claim->writes || claim->needs & CM_NEEDS_FETCH) && cm_span_size(claim->bounds) > 0)
            out[count++] = (change){.own = {cm_claim_addresses(claim), claim->storage}};
    qsort(out, count, sizeof *out, compare_holdings);
    change so_far = {0};
    for (change *next = out; next < out + count; *next++ = so_far) {
        so_far.own = next->own;
        size_t end = next->own.addresses.end, furthest_end = so_far.furthest.addresses.end;
        if (next->own.storage != so_far.furthest.storage)
            so_far.others_end = cm_max(so_far.others_end, cm_min(end, furthest_end));
        if (end > furthest_end)
            so_far.furthest = next->own;
    }
    return count;
}

static cm_status require_list_apart(const cm_claims *set, const cm_leg *leg, const change *changes,
                                    size_t count)
{
    cm_storage *list = set->items[leg->list_stake].storage;
    cm_span addresses =
        cm_place_addresses(&cm_side_block(list, CM_DEVICE)->place, cm_leg_list(leg));
    size_t before = 0; /* those that start before the list ends */
    for (size_t high = count; before < high;) {
        size_t middle = (before + high) / 2;
        if (changes[middle].own.addresses.start < addresses.end)
            before = middle + 1;
        else
            high = middle;
    }
    if (before == 0)
        return CM_OK;
    const change *last = &changes[before - 1];
    size_t end = last->furthest.storage == list ? last->others_end : last->furthest.addresses.end;
    if (end > addresses.start)
        return cm_fail(CM_ERROR_INVALID,
                       "the index list lies within memory that the batch changes");
    return CM_OK;
}

static cm_status require_lists_apart(cm_run *run, change *changes)
{
    const cm_claims *set = &run->claims;
    size_t count = list_changes(set, changes);
    CM_EACH_ENTRY (entry, run->batch)
        for (const cm_leg *leg = entry->legs; leg < entry->legs + 2; leg++)
            if (cm_leg_has_index_buffer(leg))
                CM_TRY(cm_run_blame(run, entry, require_list_apart(set, leg, changes, count)));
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
    if (!run->shares_memory || !run->batch->has_index_buffers)
        return CM_OK;
    change *changes = cm_reallocate(NULL, set->count * sizeof *changes);
    cm_status status = changes ? require_lists_apart(run, changes) : CM_ERROR_HOST_MEMORY;
    free(changes);
    return status;
}
