#include "buffer/skipped.h"

#include "memory/cache.h"
#include "transfer/scratch.h"

/* One for each device, since a device's atomics on host memory are atomic for it alone. */
static cm_mutex lock;
static cm_block *totals[CM_MAX_DEVICES];

static cm_tally tally_in(const cm_block *block)
{
    return (cm_tally){(void *)block->place.address, (void *)block->place.mapped};
}

static cm_status make(cm_block **block, const cm_queue *queue, cm_tally *out)
{
    if (!*block) {
        if (!(*block = cm_scratch_take(queue, sizeof *out->address)))
            return cm_fail(CM_ERROR_HOST_MEMORY, "no pinned memory to count skipped indices in");
        *tally_in(*block).address = 0;
    }
    *out = tally_in(*block);
    return CM_OK;
}

cm_status cm_skipped_attach(cm_storage *storage, cm_index_list *list, const cm_queue *queue)
{
    CM_TRY(make(&storage->owner->skipped, queue, &list->tallies[0]));
    cm_mutex_lock(&lock);
    cm_status status = make(&totals[storage->device], queue, &list->tallies[1]);
    cm_mutex_unlock(&lock);
    list->counts = status == CM_OK;
    return status;
}

static uint64_t read_tally(const cm_block *block)
{
    return block ? __atomic_load_n(tally_in(block).address, __ATOMIC_RELAXED) : 0;
}

uint64_t cm_skipped_of(const cm_storage *storage)
{
    return read_tally(storage->owner->skipped);
}

uint64_t cm_skipped_total(void)
{
    uint64_t total = 0;
    cm_mutex_lock(&lock);
    for (int device = 0; device < CM_MAX_DEVICES; device++)
        total += read_tally(totals[device]);
    cm_mutex_unlock(&lock);
    return total;
}

/* Kernels that count here count for a handle too, and the cache holds those tallies' uses. */
void cm_skipped_stop(void)
{
    cm_cache_trim();
    for (int device = 0; device < CM_MAX_DEVICES; device++) {
        cm_cache_give(totals[device]);
        totals[device] = NULL;
    }
}
