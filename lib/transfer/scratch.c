#include "transfer/scratch.h"

#include "base/error.h"
#include "memory/cache.h"

cm_block *cm_scratch_take(const cm_queue *queue, size_t size)
{
    /* Few sizes mean few blocks to pin. */
    size_t rounded = 4 * CM_KIB;
    while (rounded < size)
        rounded *= 2;

    cm_block *block;
    if (cm_cache_take_staging(queue, rounded, &block) != CM_OK)
        return NULL;
    if (cm_uses_order(&block->uses, &cm_all_bytes, true, NULL) == CM_OK)
        return block;
    cm_cache_give(block);
    return NULL;
}

cm_status cm_scratch_mark(cm_block *block, const cm_queue *queue, cm_status status)
{
    return cm_first_failure(status, cm_uses_record(&block->uses, &cm_all_bytes, queue));
}

cm_status cm_scratch_give(cm_block *block, const cm_queue *queue, cm_status status)
{
    if (block)
        status = cm_scratch_mark(block, queue, status);
    cm_cache_give(block);
    return status;
}
