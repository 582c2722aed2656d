#include "memory/cache.h"

#include "base/mutex.h"
#include "base/settings.h"
#include "base/totals.h"

#define COARSEST_STEP (2 * CM_MIB)
#define DEFAULT_HOST_LIMIT (2048 * CM_MIB)
#define STAGING_LIMIT (256 * CM_MIB)

enum {
    BINS = 8 * 42, /* eight for each doubling, up to CM_MAX_SIZE */
    PROBES = 2,    /* each costs an event query */
    FEWEST_BUSY = 4,
};

typedef struct cache {
    cm_mutex lock;
    size_t bytes;
    cm_link by_age;
    cm_link bins[CM_BLOCK_WRITE_COMBINED + 1][BINS]; /* idle blocks first, then the oldest */
} cache;

static cache shadows, staging, devices[CM_MAX_DEVICES];

static cache *cache_for(cm_block_kind kind, int device)
{
    return kind == CM_BLOCK_DEVICE    ? &devices[device]
           : kind == CM_BLOCK_STAGING ? &staging
                                      : &shadows;
}

/* Whether the cache for `kind` stands in front of the caller's allocator. */
static bool serves_allocator(cm_block_kind kind)
{
    return cm_block_has_allocator(cache_for(kind, 0) == &shadows ? CM_BLOCK_PINNED : kind);
}

static size_t limit_for(cm_block_kind kind, int device)
{
    if (kind == CM_BLOCK_STAGING)
        return STAGING_LIMIT;
    bool on_device = kind == CM_BLOCK_DEVICE;
    size_t whole = on_device ? cm_backend->device_memory(device) : cm_host_memory();
    size_t setting =
        cm_setting_size(on_device ? CM_SETTING_DEVICE_CACHE : CM_SETTING_HOST_CACHE, whole);
    if (setting != CM_AUTOMATIC)
        return setting;
    if (serves_allocator(kind))
        return 0;
    return on_device ? whole / 8 : DEFAULT_HOST_LIMIT;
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

static cm_link *bin_for(cache *cache, cm_block_kind kind, size_t size)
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

/* A request, and the busy blocks that it has met and could wait for. */
typedef struct search {
    cm_block_kind kind;
    int device;
    size_t size;
    const cm_queue *queue;
    size_t most_busy, busy_count;
    cm_block *oldest_busy;
} search;

/* Waiting for a block is bearable behind the taker's own stream, if that is known. */
static bool could_wait_for(const search *search, const cm_block *block)
{
    const cm_fence *last = block->uses.items[block->uses.count - 1].fence;
    return search->queue ? last->stream_id == search->queue->id : last->event != NULL;
}

/* Asks the back end about the oldest few and the newest only. */
static cm_block *find_idle(const cm_link *bin, search *search)
{
    int probes[2] = {0, 0};
    for (cm_link *link = cm_list_first(bin); link; link = cm_list_next(bin, link)) {
        if (search->most_busy > 0 && search->busy_count >= search->most_busy)
            link = bin->previous;
        cm_block *block = CM_OWNER(link, cm_block, in_bin);
        if (!fits(block, search->size))
            continue;
        if (cm_uses_prune(&block->uses) || search->most_busy == 0)
            return block;
        bool bearable = could_wait_for(search, block);
        if ((probes[bearable]++ < PROBES || link == bin->previous) && is_idle(block))
            return block;
        if (bearable && search->busy_count++ == 0)
            search->oldest_busy = block;
    }
    return NULL;
}

/* A busy block passes its wait on to the taker. So more are made, until `most_busy` of one size
 * wait or the cache would overflow. With `most_busy` 0, any block will do. */
static cm_block *reuse(search search)
{
    cache *cache = cache_for(search.kind, search.device);
    size_t rounded = cm_cache_round(search.size);
    cm_link *bin = bin_for(cache, search.kind, rounded);

    cm_mutex_lock(&cache->lock);
    cm_block *block = find_idle(bin, &search);
    if (!block && rounded > 16 * COARSEST_STEP) /* here a bin holds several sizes */
        block = find_idle(bin + 1, &search);
    if (!block && (search.busy_count >= search.most_busy ||
                   (!serves_allocator(search.kind) &&
                    cache->bytes + rounded > limit_for(search.kind, search.device))))
        block = search.oldest_busy;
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
    for (int probes = 0; link && !victim && probes < 2 * PROBES; probes++) {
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

static bool failed_to_pin(const cm_block *block)
{
    return block->kind == CM_BLOCK_PINNED && !block->place.mapped;
}

static cm_status create(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cache *cache = cache_for(kind, device);
    if (serves_allocator(kind))
        shrink(cache, limit_for(kind, device), true);
    cm_status status = cm_block_create(kind, device, cm_cache_round(size), out);
    bool exhausted = status == CM_ERROR_DEVICE_MEMORY || status == CM_ERROR_HOST_MEMORY;
    if (!exhausted && (status != CM_OK || !failed_to_pin(*out)))
        return status;
    if (exhausted && (*out = reuse((search){.kind = kind, .device = device, .size = size})))
        return CM_OK;

    bool freed = shrink(cache, 0, false);
    if (cache == &shadows)
        freed |= shrink(&staging, 0, false);
    if (freed && !exhausted)
        cm_block_destroy(*out);
    return freed ? cm_block_create(kind, device, cm_cache_round(size), out) : status;
}

static cm_status take(search search, cm_block **out)
{
    cm_block *block = reuse(search);
    cm_status status = block ? CM_OK : create(search.kind, search.device, search.size, &block);
    if (status == CM_OK) {
        count(block, CM_COUNT_DEVICE_BYTES, CM_COUNT_HOST_BYTES, 1);
        *out = block;
    }
    return status;
}

static size_t blocks_in(size_t bytes, size_t size, size_t most)
{
    return cm_max(FEWEST_BUSY, cm_min(bytes / cm_cache_round(size), most));
}

cm_status cm_cache_take(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    return take((search){kind, device, size, .most_busy = blocks_in(64 * CM_MIB, size, 16)}, out);
}

/* The host blocks on busy staging memory, so many small pieces of it may pile up. */
cm_status cm_cache_take_staging(const cm_queue *queue, size_t size, cm_block **out)
{
    return take((search){CM_BLOCK_STAGING, queue->device, size, queue,
                         .most_busy = blocks_in(4 * CM_MIB, size, 1024)},
                out);
}

static void keep(cache *cache, cm_block *block, bool idle)
{
    cm_link *bin = bin_for(cache, block->kind, block->size);
    cm_mutex_lock(&cache->lock);
    if (idle)
        cm_list_prepend(bin, &block->in_bin);
    else
        cm_list_append(bin, &block->in_bin);
    cm_list_append(&cache->by_age, &block->by_age);
    count_cached(cache, block, 1);
    cm_mutex_unlock(&cache->lock);
}

void cm_cache_give(cm_block *block)
{
    if (!block)
        return;
    if (block->kind == CM_BLOCK_WRAPPED) {
        cm_block_destroy(block);
        return;
    }
    count(block, CM_COUNT_DEVICE_BYTES, CM_COUNT_HOST_BYTES, -1);

    cache *cache = cache_for(block->kind, block->device);
    size_t limit = limit_for(block->kind, block->device);
    bool patient = serves_allocator(block->kind), idle = cm_uses_prune(&block->uses);
    if (failed_to_pin(block) || (block->size > limit && (!patient || is_idle(block))))
        cm_block_destroy(block);
    else
        keep(cache, block, idle);
    shrink(cache, limit, patient);
}

void cm_cache_trim(void)
{
    for (int device = 0; device < cm_backend_devices; device++)
        shrink(&devices[device], 0, false);
    shrink(&shadows, 0, false);
    shrink(&staging, 0, false);
}
