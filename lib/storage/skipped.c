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

static cm_status ensure_tally(cm_block **slot, const cm_queue *queue)
{
    cm_block *made;
    if (*slot)
        return CM_OK;
    CM_TRY(make_tally(queue, &made));
    if (*slot) /* another call made one during a pause */
        cm_scratch_give(made);
    else
        *slot = made;
    return CM_OK;
}

cm_status cm_skipped_attach(cm_storage *storage, cm_index_list *list, const cm_queue *queue)
{
    CM_TRY(ensure_tally(&storage->owner->skipped, queue));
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

cm_status cm_list_error_attach(cm_storage *written, cm_index_list *list, const cm_queue *queue)
{
    CM_TRY(ensure_tally(&written->list_error, queue));
    list->error = tally_in(written->list_error);
    return CM_OK;
}

bool cm_has_list_error(const cm_storage *storage)
{
    return read_tally(storage->list_error);
}

cm_status cm_list_error_take(cm_storage *storage)
{
    if (!cm_has_list_error(storage))
        return CM_OK;
    uint64_t error =
        __atomic_exchange_n(tally_in(storage->list_error).address, 0, __ATOMIC_RELAXED);
    return cm_fail(CM_ERROR_RANGE, "the index buffer of an earlier call %s",
                   error == CM_LIST_REPEATS ? "repeated an index, so another record was removed too"
                                            : "held an index that is out of range");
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
