#include "memory/cache.h"

#include "base/mutex.h"
#include "base/settings.h"
#include "base/totals.h"

#define COARSEST_STEP (2 * CM_MIB)
#define DEFAULT_HOST_LIMIT (2048 * CM_MIB)
#define STAGING_LIMIT (256 * CM_MIB)

enum {
    BINS = 8 * 42, /* eight for each doubling, up to CM_MAX_SIZE */
    PROBES = 3,    /* each costs an event query */
    /* With this many busy blocks of a size, waiting for one is better than making another. */
    MOST_BUSY = 4,
};

typedef struct bin {
    cm_link blocks; /* idle ones first, then the oldest */
    size_t count;
} bin;

typedef struct cache {
    cm_mutex lock;
    size_t bytes;
    cm_link by_age;
    bin bins[CM_BLOCK_WRITE_COMBINED + 1][BINS];
} cache;

static cache shadows, staging, devices[CM_MAX_DEVICES];

static cache *cache_for(cm_block_kind kind, int device)
{
    return kind == CM_BLOCK_DEVICE    ? &devices[device]
           : kind == CM_BLOCK_STAGING ? &staging
                                      : &shadows;
}

static size_t limit_for(cm_block_kind kind, int device)
{
    if (kind == CM_BLOCK_STAGING)
        return STAGING_LIMIT;
    bool on_device = kind == CM_BLOCK_DEVICE;
    size_t setting = cm_settings[on_device ? CM_SETTING_DEVICE_CACHE : CM_SETTING_HOST_CACHE];
    if (setting != CM_AUTOMATIC)
        return setting;
    if (cm_block_has_allocator(on_device ? kind : CM_BLOCK_PINNED))
        return 0;
    return on_device ? cm_backend->device_memory(device) / 8 : DEFAULT_HOST_LIMIT;
}

/* The distance between bins at this size is 2 to the power of this. */
static int step_bits(size_t size)
{
    return 60 - __builtin_clzll(cm_max(size, 8 * CM_ALIGNMENT + 1) - 1);
}

size_t cm_cache_round(size_t size)
{
    return cm_round_up(cm_max(size, 1), cm_min((size_t)1 << step_bits(size), COARSEST_STEP));
}

static bin *bin_for(cache *cache, cm_block_kind kind, size_t size)
{
    int bits = step_bits(size);
    size_t number = 8 * (size_t)(bits - 8) + ((cm_max(size, 1) - 1) >> bits);
    return &cache->bins[kind <= CM_BLOCK_WRITE_COMBINED ? kind : 0][number];
}

static void count(const cm_block *block, cm_counter device, cm_counter host, int sign)
{
    if (block->kind != CM_BLOCK_STAGING)
        cm_total_add(block->kind == CM_BLOCK_DEVICE ? device : host, (uint64_t)sign * block->size);
}

static void count_cached(cache *cache, const cm_block *block, int sign)
{
    cache->bytes += (size_t)sign * block->size;
    bin_for(cache, block->kind, block->size)->count += (size_t)sign;
    count(block, CM_COUNT_CACHED_DEVICE_BYTES, CM_COUNT_CACHED_HOST_BYTES, sign);
}

static cm_block *unlist(cache *cache, cm_block *block)
{
    cm_list_remove(&block->in_bin);
    cm_list_remove(&block->by_age);
    count_cached(cache, block, -1);
    return block;
}

static bool is_idle(cm_block *block)
{
    bool done;
    return cm_uses_test(&block->uses, &cm_all_bytes, false, &done) == CM_OK && done;
}

static bool fits(const cm_block *block, size_t size)
{
    return block->size >= size && block->size <= cm_max(cm_cache_round(size), size + size / 8);
}

/* An idle block of the bin, or NULL. `busy` gets the oldest that fits but is not idle. */
static cm_block *probe(bin *bin, size_t size, cm_block **busy)
{
    int probes = 0;
    for (cm_link *link = cm_list_first(&bin->blocks); link;
         link = cm_list_next(&bin->blocks, link)) {
        if (probes == PROBES) /* the oldest may be stuck behind one slow kernel */
            link = bin->blocks.previous;
        cm_block *block = CM_OWNER(link, cm_block, in_bin);
        if (!fits(block, size))
            continue;
        if (is_idle(block))
            return block;
        *busy = *busy ? *busy : block;
        probes++;
    }
    return NULL;
}

static cm_block *reuse(cm_block_kind kind, int device, size_t size, bool last_resort)
{
    cache *cache = cache_for(kind, device);
    size_t rounded = cm_cache_round(size);
    bin *bin = bin_for(cache, kind, rounded);
    cm_block *busy = NULL;

    cm_mutex_lock(&cache->lock);
    cm_block *block = probe(bin, size, &busy);
    if (!block && rounded > 16 * COARSEST_STEP) /* here a bin holds several sizes */
        block = probe(bin + 1, size, &busy);
    if (!block && busy) {
        /* The host blocks on busy staging memory, so small pieces of it may pile up. */
        size_t most = kind == CM_BLOCK_STAGING ? cm_min(4 * CM_MIB / rounded, 1024) : 0;
        if (last_resort || bin->count >= cm_max(most, MOST_BUSY) ||
            cache->bytes + rounded > limit_for(kind, device))
            block = busy;
    }
    if (block)
        unlist(cache, block);
    cm_mutex_unlock(&cache->lock);
    return block;
}

/* The next block to go while the cache exceeds `limit`. With `patient`, only an idle one. */
static cm_block *evict(cache *cache, size_t limit, bool patient)
{
    cm_block *victim = NULL;
    cm_mutex_lock(&cache->lock);
    cm_link *link = cache->bytes > limit ? cm_list_first(&cache->by_age) : NULL;
    for (int probes = 0; link && !victim && probes <= PROBES; probes++) {
        cm_block *block = CM_OWNER(link, cm_block, by_age);
        link = cm_list_next(&cache->by_age, link);
        if (!patient || is_idle(block))
            victim = unlist(cache, block);
    }
    cm_mutex_unlock(&cache->lock);
    return victim;
}

/* Tells whether anything went. */
static bool shrink(cache *cache, size_t limit, bool patient)
{
    bool shrank = false;
    for (cm_block *victim; (victim = evict(cache, limit, patient)); shrank = true)
        cm_block_destroy(victim);
    return shrank;
}

static cm_status create(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cache *cache = cache_for(kind, device);
    if (cm_block_has_allocator(kind))
        shrink(cache, limit_for(kind, device), true);
    cm_status status = cm_block_create(kind, device, cm_cache_round(size), out);
    if (status != CM_ERROR_DEVICE_MEMORY && status != CM_ERROR_HOST_MEMORY)
        return status;
    if ((*out = reuse(kind, device, size, true)))
        return CM_OK;

    bool freed = shrink(cache, 0, false);
    if (cache == &shadows)
        freed |= shrink(&staging, 0, false);
    return freed ? cm_block_create(kind, device, cm_cache_round(size), out) : status;
}

cm_status cm_cache_take(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cm_block *block = reuse(kind, device, size, false);
    cm_status status = block ? CM_OK : create(kind, device, size, &block);
    if (status == CM_OK) {
        count(block, CM_COUNT_DEVICE_BYTES, CM_COUNT_HOST_BYTES, 1);
        *out = block;
    }
    return status;
}

void cm_cache_give(cm_block *block)
{
    if (!block)
        return;
    cm_block_kind kind = block->kind;
    if (kind != CM_BLOCK_WRAPPED)
        count(block, CM_COUNT_DEVICE_BYTES, CM_COUNT_HOST_BYTES, -1);

    cache *cache = cache_for(kind, block->device);
    size_t limit = limit_for(kind, block->device);
    bool patient = cm_block_has_allocator(kind), idle = cm_uses_prune(&block->uses);
    bool failed_to_pin = kind == CM_BLOCK_PINNED && !block->place.mapped;
    if (kind == CM_BLOCK_WRAPPED || failed_to_pin ||
        (block->size > limit && (!patient || is_idle(block)))) {
        cm_block_destroy(block);
        block = NULL;
    }

    cm_mutex_lock(&cache->lock);
    if (block) {
        cm_link *list = &bin_for(cache, kind, block->size)->blocks;
        (idle ? cm_list_prepend : cm_list_append)(list, &block->in_bin);
        cm_list_append(&cache->by_age, &block->by_age);
        count_cached(cache, block, 1);
    }
    bool overflows = cache->bytes > limit;
    cm_mutex_unlock(&cache->lock);
    if (overflows && kind != CM_BLOCK_WRAPPED)
        shrink(cache, limit, patient);
}

void cm_cache_trim(void)
{
    for (int device = 0; device < cm_backend_devices; device++)
        shrink(&devices[device], 0, false);
    shrink(&shadows, 0, false);
    shrink(&staging, 0, false);
}
