/* The words that kernels report to. Each is a block of scratch memory, so that it outlives them. */
#include "storage/skips.h"

#include "base/lock.h"
#include "memory/scratch.h"

/* One for each device, since a device's atomics on host memory are atomic for it alone. */
static cm_block *totals[CM_MAX_DEVICES];

static cm_report_word word_in(const cm_block *block)
{
    return (cm_report_word){(void *)block->place.address, (void *)block->place.mapped};
}

static cm_status ensure(cm_block **slot, const cm_queue *queue)
{
    cm_lock();
    bool exists = *slot;
    cm_unlock();
    if (exists)
        return CM_OK;

    cm_block *block = cm_scratch_take(queue, sizeof(uint64_t));
    if (!block)
        return cm_fail(CM_ERROR_HOST_MEMORY, "no pinned memory to count skipped indices in");
    *word_in(block).address = 0;
    cm_lock();
    if (!*slot) { /* or another thread has been quicker */
        *slot = block;
        block = NULL;
    }
    cm_unlock();
    cm_scratch_give(block);
    return CM_OK;
}

cm_status cm_skips_ensure_count(cm_storage *picked, const cm_queue *queue)
{
    CM_TRY(ensure(&totals[picked->device], queue));
    return ensure(&picked->owner->skip_count, queue);
}

cm_status cm_skips_ensure_error(cm_storage *written, const cm_queue *queue)
{
    return ensure(&written->list_error, queue);
}

void cm_skips_attach(cm_index_list *list, const cm_storage *picked, const cm_storage *written)
{
    list->skip_counts[0] = word_in(picked->owner->skip_count);
    list->skip_counts[1] = word_in(totals[picked->device]);
    list->error = word_in(written->list_error);
    list->counts = true;
}

void cm_skips_stop(void)
{
    for (int device = 0; device < CM_MAX_DEVICES; device++) {
        cm_scratch_give(totals[device]);
        totals[device] = NULL;
    }
}

static uint64_t read_word(const cm_block *block)
{
    return block ? __atomic_load_n(word_in(block).address, __ATOMIC_RELAXED) : 0;
}

uint64_t cm_skips_count(const cm_buffer *buffer)
{
    if (buffer)
        return read_word(buffer->skip_count);
    uint64_t total = 0;
    for (int device = 0; device < CM_MAX_DEVICES; device++)
        total += read_word(totals[device]);
    return total;
}

bool cm_has_list_error(const cm_storage *storage)
{
    return read_word(storage->list_error);
}

cm_status cm_take_list_error(cm_storage *storage)
{
    if (!cm_has_list_error(storage))
        return CM_OK;
    uint64_t error = __atomic_exchange_n(word_in(storage->list_error).address, 0, __ATOMIC_RELAXED);
    return cm_fail(CM_ERROR_RANGE, "the index buffer of an earlier call %s",
                   error == CM_LIST_REPEATS ? "repeated an index, so another record was removed too"
                                            : "held an index that is out of range");
}
