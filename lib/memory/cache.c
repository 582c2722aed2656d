#include "memory/cache.h"

#include "base/totals.h"
#include "memory/limits.h"
#include "memory/quarantine.h"
#include "memory/scratch.h"
#include "memory/sources.h"
#include "memory/watch.h"

enum {
    RECOVERIES = 3 /* other threads may take what was freed */
};

static cm_block *count_in_use(cm_block *block, size_t change)
{
    cm_total_add(block->kind == CM_BLOCK_DEVICE ? CM_COUNT_DEVICE_BYTES : CM_COUNT_HOST_BYTES,
                 change);
    return block;
}

static bool failed_to_pin(const cm_block *block)
{
    return block->kind == CM_BLOCK_PINNED && !block->place.mapped;
}

/* Empties the caches before it gives up, or settles for pageable memory. */
static cm_status create(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cm_bins *bins = cm_bins_for(kind, device);
    if (cm_block_has_allocator(kind))
        cm_limits_enforce(kind, device);
    for (int recoveries = 0;; recoveries++) {
        uint64_t freed = cm_limits_freed();
        cm_status status = cm_block_create(kind, device, cm_bins_round(size), out);
        bool exhausted = status == CM_ERROR_DEVICE_MEMORY || status == CM_ERROR_HOST_MEMORY;
        if (recoveries == RECOVERIES || (!exhausted && (status != CM_OK || !failed_to_pin(*out))))
            return status;
        bool released = cm_cache_give_quarantined(NULL);
        if (exhausted && (*out = cm_bins_take_any(bins, kind, size)))
            return CM_OK;

        cm_limits_empty(bins);
        if (!(kind != CM_BLOCK_DEVICE && cm_scratch_trim()) && cm_limits_freed() == freed &&
            !released)
            return status;
        if (!exhausted)
            cm_block_destroy(*out);
    }
}

static cm_status reuse_or_create(cm_block *block, cm_block_kind kind, int device, size_t size,
                                 cm_block **out)
{
    cm_status status = block ? CM_OK : create(kind, device, size, &block);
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

void cm_cache_give(cm_block *block)
{
    if (!block)
        return;
    if (block->watch)
        cm_watch_stop(block);
    if (block->kind != CM_BLOCK_WRAPPED)
        count_in_use(block, -block->size);
    if (block->kind == CM_BLOCK_WRAPPED || failed_to_pin(block))
        cm_block_destroy(block);
    else
        cm_limits_keep(block);
}

bool cm_cache_give_quarantined(const void *owner)
{
    bool any = false;
    for (cm_block *block; (block = cm_quarantine_take(owner)); any = true)
        cm_cache_give(block);
    return any;
}

void cm_cache_trim(void)
{
    cm_cache_give_quarantined(NULL);
    for (int device = 0; device < cm_backend_devices; device++)
        cm_limits_empty(cm_bins_for(CM_BLOCK_DEVICE, device));
    cm_limits_empty(cm_bins_for(CM_BLOCK_PINNED, 0));
    cm_scratch_trim();
}
