#include "batch/observed.h"

#include "base/heap.h"

#include <string.h>

enum {
    HANDLES_OF_A_COPY = 4
};

/* A copy of the operands, followed by room for the notice's buffers. */
static void *duplicate(const void *operands, size_t size, cm_notice *notice)
{
    char *copy = cm_reallocate(NULL, size + notice->count * sizeof(cm_buffer *));
    if (!copy)
        return NULL;
    notice->buffers = (void *)(copy + size);
    return memcpy(copy, operands, size);
}

static void exchange(cm_buffer **one, cm_buffer **other)
{
    cm_buffer *first = *one;
    *one = *other;
    *other = first;
}

static void exchange_handles(cm_copy *copies, size_t count, cm_buffer **buffers)
{
    for (cm_copy *copy = copies; copy < copies + count; copy++) {
        exchange(&copy->target, buffers++);
        exchange(&copy->source, buffers++);
        exchange(&copy->target_region.index_buffer, buffers++);
        exchange(&copy->source_region.index_buffer, buffers++);
    }
}

static const char *obstacle_in(const cm_region *region)
{
    if (region->indices)
        return "has an index list in host memory";
    return region->index_buffer && region->kind != CM_REGION_INDEXED
               ? "makes a call that is refused"
               : NULL;
}

/* The detail has no handles, since a temporary's differs from run to run. */
cm_status cm_observe_copies(const cm_copy *copies, size_t count, cm_stream stream, cm_copy **out)
{
    cm_notice notice = {CM_DEED_COPY, .stream = &stream, .count = HANDLES_OF_A_COPY * count,
                        .detail_size = count * sizeof *copies};
    if (!(notice.detail = *out = duplicate(copies, notice.detail_size, &notice)))
        return CM_ERROR_HOST_MEMORY;
    for (size_t i = 0; i < count; i++)
        if ((notice.obstacle = obstacle_in(&copies[i].target_region)) ||
            (notice.obstacle = obstacle_in(&copies[i].source_region)))
            return cm_notice_obstacle(notice.obstacle);
    memset(notice.buffers, 0, notice.count * sizeof(cm_buffer *));
    exchange_handles(*out, count, notice.buffers);
    cm_status status = cm_hooks.observer->notice(&notice);
    exchange_handles(*out, count, notice.buffers);
    return status;
}

cm_status cm_observe_plan(const cm_batch *batch, cm_token_slot *token, cm_stream stream,
                          cm_member **out)
{
    cm_notice notice = {CM_DEED_COPY, .stream = &stream, .count = batch->member_count,
                        .token = token};
    cm_member *members = *out = duplicate(batch->members, notice.count * sizeof *members, &notice);
    if (!members)
        return CM_ERROR_HOST_MEMORY;
    for (size_t i = 0; i < notice.count; i++)
        notice.buffers[i] = members[i].buffer;
    CM_TRY(cm_hooks.observer->notice(&notice));
    for (size_t i = 0; i < notice.count; i++)
        members[i].buffer = notice.buffers[i];
    return CM_OK;
}

cm_status cm_observe_select(const cm_column *columns, size_t count, cm_region *list,
                            cm_stream stream, cm_column **out)
{
    cm_notice notice = {CM_DEED_COPY, .stream = &stream, .count = count + 1,
                        .detail_size = count * sizeof *columns};
    cm_column *own = *out = duplicate(columns, notice.detail_size, &notice);
    if (!(notice.detail = own))
        return CM_ERROR_HOST_MEMORY;
    notice.buffers[count] = list->index_buffer;
    for (size_t i = 0; i < count; i++) {
        notice.buffers[i] = own[i].buffer;
        own[i].buffer = NULL;
    }
    cm_status status = cm_hooks.observer->notice(&notice);
    for (size_t i = 0; i < count; i++)
        own[i].buffer = notice.buffers[i];
    list->index_buffer = notice.buffers[count];
    return status;
}
