#include "memory/scratch.h"

#include "base/error.h"
#include "memory/sources.h"

#include <pthread.h>

#define SMALLEST (4 * CM_KIB)
#define MOST_OF_A_SIZE (256 * CM_MIB)

enum {
    SIZES = 40,
    PROBES = 2
};

/* Few sizes, all powers of two, mean few blocks to pin. */
static struct ring {
    cm_link blocks; /* the one most likely to be idle comes first */
    size_t bytes;
} rings[SIZES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct ring *ring_for(size_t size)
{
    return &rings[__builtin_ctzll(size / SMALLEST)];
}

/* Busy blocks go round, so one stream that is held up hides no other's. */
static cm_block *take_first(struct ring *ring, bool only_idle, bool *is_full)
{
    cm_block *block = NULL;
    pthread_mutex_lock(&lock);
    for (int probes = 0; !block && probes < PROBES && ring->bytes > 0; probes++) {
        cm_block *first = CM_OWNER(ring->blocks.next, cm_block, link);
        cm_list_remove(&first->link);
        if (!only_idle || cm_pending_is_done(&first->pending)) {
            block = first;
            ring->bytes -= block->size;
        } else {
            cm_list_append(&ring->blocks, &first->link);
        }
    }
    *is_full = ring->bytes >= MOST_OF_A_SIZE;
    pthread_mutex_unlock(&lock);
    return block;
}

cm_block *cm_scratch_take(const cm_queue *queue, size_t size)
{
    cm_block *block = NULL;
    size_t rounded = SMALLEST;
    while (rounded < size)
        rounded *= 2;

    bool is_full;
    block = take_first(ring_for(rounded), true, &is_full);
    if (!block && is_full && cm_queue_synchronize(queue) == CM_OK)
        block = take_first(ring_for(rounded), true, &is_full);
    if (!block && cm_block_create(CM_BLOCK_STAGING, queue->device, rounded, &block) != CM_OK &&
        cm_scratch_trim(NULL))
        cm_block_create(CM_BLOCK_STAGING, queue->device, rounded, &block);
    return block;
}

cm_status cm_scratch_mark(cm_block *block, const cm_queue *queue, cm_status status)
{
    return cm_first_failure(status, cm_pending_record(&block->pending, queue));
}

void cm_scratch_give(cm_block *block)
{
    if (!block)
        return;
    struct ring *ring = ring_for(block->size);
    bool is_idle = cm_pending_is_done(&block->pending);
    pthread_mutex_lock(&lock);
    (is_idle ? cm_list_prepend : cm_list_append)(&ring->blocks, &block->link);
    ring->bytes += block->size;
    pthread_mutex_unlock(&lock);
}

cm_status cm_scratch_give_after(cm_block *block, const cm_queue *queue, cm_status status)
{
    if (block)
        status = cm_scratch_mark(block, queue, status);
    cm_scratch_give(block);
    return status;
}

bool cm_scratch_trim(cm_status *status)
{
    bool freed = false, unused;
    for (struct ring *ring = rings; ring < rings + SIZES; ring++)
        for (cm_block *block; (block = take_first(ring, false, &unused)); freed = true) {
            cm_status destroyed = cm_block_destroy(block);
            if (status)
                *status = cm_first_failure(*status, destroyed);
        }
    return freed;
}
