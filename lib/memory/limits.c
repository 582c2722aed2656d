#include "memory/limits.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/totals.h"
#include "memory/sources.h"

#include <pthread.h>

#define DEFAULT_HOST_LIMIT (2048 * CM_MIB)

typedef struct limit {
    size_t bytes;
    size_t slack;    /* lets frees come in batches */
    bool is_default; /* surplus goes back even below it */
    bool only_idle;  /* an allocator's memory must not make a drop wait */
} limit;

static const limit no_limit = {.bytes = SIZE_MAX};

/* Read while a block is on its way from a cache to its source. */
static pthread_rwlock_t freeing = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic uint64_t freed;

static limit limit_for(cm_block_kind kind, int device)
{
    bool on_device = kind == CM_BLOCK_DEVICE;
    bool has_allocator = cm_block_has_allocator(on_device ? kind : CM_BLOCK_PINNED);
    cm_setting setting = on_device ? CM_SETTING_DEVICE_CACHE : CM_SETTING_HOST_CACHE;
    size_t memory = on_device ? cm_backend->device_memory(device) : cm_host_memory();
    size_t bytes = cm_setting_size(setting, memory);
    if (bytes != CM_AUTOMATIC)
        return (limit){bytes, 0, false, has_allocator};
    bytes = has_allocator ? 0 : on_device ? memory / 8 : DEFAULT_HOST_LIMIT;
    return (limit){bytes, bytes / 4, true, has_allocator};
}

/* Frees `block`, unless that is NULL, and then the oldest down to the limit. */
static cm_status shrink(cm_bins *bins, limit limit, cm_block *block)
{
    cm_status status = CM_OK;
    pthread_rwlock_rdlock(&freeing);
    for (; block || (block = cm_bins_take_oldest(bins, limit.bytes, limit.only_idle));
         block = NULL) {
        status = cm_first_failure(status, cm_block_destroy(block));
        freed++;
    }
    pthread_rwlock_unlock(&freeing);
    return status;
}

static void enforce(cm_bins *bins, limit limit)
{
    if (bins->bytes > limit.bytes + limit.slack)
        shrink(bins, limit, NULL);
}

void cm_limits_keep(cm_block *block)
{
    cm_bins *bins = cm_bins_for(block->kind, block->device);
    limit limit = limit_for(block->kind, block->device);
    bool overflows = block->size > limit.bytes;
    if ((overflows && !limit.only_idle) ||
        ((overflows || cm_block_is_stable(block)) && cm_pending_is_done(&block->pending))) {
        shrink(bins, overflows ? limit : no_limit, block);
        return;
    }
    cm_bins_put(bins, block);
    enforce(bins, limit);
}

bool cm_limits_have_room(const cm_block *block)
{
    cm_counter cached =
        block->kind == CM_BLOCK_DEVICE ? CM_COUNT_CACHED_DEVICE_BYTES : CM_COUNT_CACHED_HOST_BYTES;
    return cm_totals[cached] + block->size <= limit_for(block->kind, block->device).bytes;
}

void cm_limits_enforce(cm_block_kind kind, int device)
{
    enforce(cm_bins_for(kind, device), limit_for(kind, device));
}

static void free_spent(cm_bins *bins)
{
    pthread_rwlock_rdlock(&freeing);
    for (cm_block *block; (block = cm_bins_take_spent(bins)); freed++)
        cm_block_destroy(block);
    pthread_rwlock_unlock(&freeing);
}

static void free_surplus(cm_block_kind kind, int device)
{
    cm_bins *bins = cm_bins_for(kind, device);
    if (bins->bytes == 0 || !limit_for(kind, device).is_default)
        return;
    cm_link blocks = {0};
    pthread_rwlock_rdlock(&freeing);
    cm_bins_take_surplus(bins, &blocks);
    for (cm_link *link; (link = cm_list_first(&blocks)); freed++) {
        cm_list_remove(link);
        cm_block_destroy(CM_OWNER(link, cm_block, link));
    }
    pthread_rwlock_unlock(&freeing);
}

static bool take_news(atomic_bool *news)
{
    return atomic_load_explicit(news, memory_order_relaxed) && atomic_exchange(news, false);
}

void cm_cache_free_surplus(void)
{
    if (take_news(&cm_bins_have_spent))
        for (int device = 0; device < cm_backend_devices; device++)
            free_spent(cm_bins_for(CM_BLOCK_DEVICE, device));
    if (!take_news(&cm_bins_have_surplus))
        return;
    for (int device = 0; device < cm_backend_devices; device++)
        free_surplus(CM_BLOCK_DEVICE, device);
    free_surplus(CM_BLOCK_PINNED, 0);
}

cm_status cm_limits_empty(cm_bins *bins)
{
    cm_status status = shrink(bins, (limit){0}, NULL);
    cm_bins_forget_demand(bins);
    pthread_rwlock_wrlock(&freeing);
    pthread_rwlock_unlock(&freeing);
    return status;
}

uint64_t cm_limits_freed(void)
{
    return freed;
}
