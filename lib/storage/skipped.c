#include "storage/skipped.h"

#include "memory/scratch.h"

/* One for each device, since a device's atomics on host memory are atomic for it alone. */
static _Atomic(cm_block *) totals[CM_MAX_DEVICES];

static cm_tally tally_in(const cm_block *block)
{
    return (cm_tally){(void *)block->place.address, (void *)block->place.mapped};
}

static cm_status make_tally(const cm_queue *queue, cm_block **out)
{
    *out = cm_scratch_take(queue, sizeof(unsigned long long));
    if (!*out)
        return cm_fail(CM_ERROR_HOST_MEMORY, "no pinned memory to count skipped indices in");
    *tally_in(*out).address = 0;
    return CM_OK;
}

cm_status cm_skipped_attach(cm_storage *storage, cm_index_list *list, const cm_queue *queue)
{
    if (!storage->owner->skipped) {
        cm_block *made;
        CM_TRY(make_tally(queue, &made));
        if (storage->owner->skipped) /* another call made one during a pause */
            cm_scratch_give(made);
        else
            storage->owner->skipped = made;
    }
    if (!totals[storage->device]) {
        cm_block *made, *none = NULL;
        CM_TRY(make_tally(queue, &made));
        if (!atomic_compare_exchange_strong(&totals[storage->device], &none, made))
            cm_scratch_give(made);
    }
    list->tallies[0] = tally_in(storage->owner->skipped);
    list->tallies[1] = tally_in(totals[storage->device]);
    list->counts = true;
    return CM_OK;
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

    for (int device = 0; device < CM_MAX_DEVICES; device++)
        total += read_tally(totals[device]);

    return total;
}

void cm_skipped_stop(void)
{
    for (int device = 0; device < CM_MAX_DEVICES; device++) {
        cm_scratch_give(totals[device]);
        totals[device] = NULL;
    }
}
