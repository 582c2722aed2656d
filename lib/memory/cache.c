#include "memory/cache.h"

#include "base/error.h"
#include "base/totals.h"
#include "memory/budget.h"
#include "memory/disposal.h"
#include "memory/limits.h"
#include "memory/reservations.h"
#include "memory/scratch.h"
#include "memory/slab.h"
#include "memory/sources.h"
#include "memory/withheld.h"

enum {
    RECOVERIES = 3 /* other threads may take what was freed */
};

static cm_block *count_in_use(cm_block *block, size_t change)
{
    cm_total_add(block->kind == CM_BLOCK_DEVICE ? CM_COUNT_DEVICE_BYTES : CM_COUNT_HOST_BYTES,
                 change);
    if (block->is_in_slab)
        cm_slab_count_user(block->slab, change == block->size ? 1 : -1);
    return block;
}

/* Empties the caches before it gives up, or settles for pageable memory. If `*out` is a stable
 * block, that grows to `size` instead. */
static cm_status create(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    bool extends = *out;
    cm_bins *bins = cm_bins_for(kind, device);
    if (cm_block_has_allocator(kind))
        cm_limits_enforce(kind, device);
    for (int recoveries = 0;; recoveries++) {
        uint64_t freed = cm_limits_freed();
        cm_status status =
            extends ? cm_block_extend(*out, size) : cm_block_create(kind, device, size, out);
        bool exhausted = status == CM_ERROR_DEVICE_MEMORY || status == CM_ERROR_HOST_MEMORY;
        if (recoveries == RECOVERIES ||
            (!exhausted && (status != CM_OK || !cm_block_failed_to_pin(*out))))
            return status;
        if (exhausted && !extends && (*out = cm_bins_take_any(bins, kind, size)))
            return CM_OK;

        cm_review(CM_MEMORY_ONLY, true);
        cm_limits_empty(bins);
        if (!(kind != CM_BLOCK_DEVICE && cm_scratch_trim(NULL)) && cm_limits_freed() == freed)
            return status;
        if (!exhausted)
            cm_block_destroy(*out);
    }
}

/* A rounded size serves more requests later, but must not make this one fail. */
static cm_status create_rounded(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    size_t rounded = cm_bins_round(size), least = cm_round_up(cm_max(size, 1), CM_ALIGNMENT);
    cm_status status = create(kind, device, rounded, out);
    if (status != CM_ERROR_DEVICE_MEMORY &&
        (status != CM_ERROR_HOST_MEMORY || size <= CM_LARGEST_PINNED_SLOT))
        return status;
    *out = NULL;
    return least < rounded ? create(kind, device, least, out) : status;
}

static cm_status reuse_or_create(cm_block *block, cm_block_kind kind, int device, size_t size,
                                 cm_block **out)
{
    cm_status status = block ? CM_OK : create_rounded(kind, device, size, &block);
    if (status == CM_OK)
        *out = count_in_use(block, block->size);
    return status;
}

cm_status cm_cache_take_any(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cm_block *block = cm_bins_take_any(cm_bins_for(kind, device), kind, size);
    return reuse_or_create(block, kind, device, size, out);
}

cm_status cm_cache_take(cm_block_kind kind, int device, size_t size, const cm_queue *queue,
                        cm_block **out)
{
    cm_block *block = cm_bins_take_for(cm_bins_for(kind, device), kind, size, queue);
    return reuse_or_create(block, kind, device, size, out);
}

cm_block *cm_cache_try_take(cm_block_kind kind, int device, size_t size, const cm_queue *queue)
{
    cm_block *block = cm_bins_take_for(cm_bins_for(kind, device), kind, size, queue);
    if (!block && cm_block_create(kind, device, cm_bins_round(size), &block) != CM_OK)
        return NULL;
    return count_in_use(block, block->size);
}

cm_status cm_cache_extend(cm_block *block, size_t size)
{
    size_t before = block->size;
    CM_TRY(size > before ? create(CM_BLOCK_DEVICE, block->device, size, &block)
                         : CM_OK);
    count_in_use(block, block->size - before);
    return CM_OK;
}

void cm_cache_cut(cm_block *block, size_t size)
{
    size_t before = block->size;
    cm_block_cut(block, size);
    count_in_use(block, block->size - before);
}

void cm_cache_give(cm_block *block)
{
    if (!block)
        return;
    if (block->kind != CM_BLOCK_WRAPPED)
        count_in_use(block, -block->size);
    cm_dispose(block);
}

void cm_cache_tidy(void)
{
    if (cm_withheld_have_news())
        cm_review(CM_OWNERS_TOO, false);
    cm_cache_free_surplus();
}

cm_status cm_cache_trim(bool for_good)
{
    if (cm_backend->end_graphs)
        cm_backend->end_graphs();
    cm_status status;
    do {
        status = cm_review(for_good ? CM_LEASES_TOO : CM_OWNERS_TOO, true);
        for (int device = 0; device < cm_backend_devices; device++)
            status =
                cm_first_failure(status, cm_limits_empty(cm_bins_for(CM_BLOCK_DEVICE, device)));
        status = cm_first_failure(status, cm_limits_empty(cm_bins_for(CM_BLOCK_PINNED, 0)));
        cm_scratch_trim(&status);
    } while (for_good && status == CM_OK && cm_withheld_any());
    return status;
}
