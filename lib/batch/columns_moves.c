#include "batch/columns_moves.h"

#include "base/totals.h"
#include "transfer/devices.h"

#include <string.h>

typedef struct visit {
    const cm_queue *queue;
    cm_stamp *stamp; /* NULL to order, not to record */
    cm_status status;
} visit;

static void touch(visit *visit, cm_block *block, cm_span span, bool writes)
{
    if (!block)
        return;
    cm_grid bytes = cm_grid_of(span);
    visit->status = cm_first_failure(
        visit->status, visit->stamp ? cm_uses_add(&block->uses, &bytes, writes, visit->stamp)
                                    : cm_uses_order(&block->uses, &bytes, writes, visit->queue));
}

/* Orders or records all that the kernels touch. */
static cm_status touch_all(const cm_columns_call *call, cm_stamp *stamp)
{
    static const cm_span all = {0, SIZE_MAX};
    visit visit = {&call->queue, stamp, CM_OK};
    cm_storage *list = call->list.list_storage;
    for (size_t i = 0; i < call->count; i++) {
        const cm_column_work *work = &call->work[i];
        if (work->side != CM_DEVICE)
            continue;
        size_t end = work->copies_back ? cm_max(work->old_size, work->new_size) : work->old_size;
        touch(&visit, work->source, (cm_span){0, end}, true);
        if (work->target != work->source)
            touch(&visit, work->target, (cm_span){0, cm_column_spare_size(work)}, true);
        if (list) { /* kernels may share these */
            touch(&visit, work->storage->owner->skipped, all, false);
            touch(&visit, work->storage->list_error, all, false);
        }
    }
    if (list)
        touch(&visit, cm_side_block(list, CM_DEVICE), call->list.list_span, false);
    touch(&visit, call->pinned_list, all, true);
    touch(&visit, call->device_list, all, true);
    touch(&visit, call->pairings[CM_DEVICE], all, true);
    return visit.status;
}

static cm_status upload_list(const cm_columns_call *call, const cm_queue *queue,
                             cm_index_list *list)
{
    const cm_place *pinned = &call->pinned_list->place;
    size_t bytes = cm_columns_list_bytes(call);
    memcpy(pinned->address, list->indices, bytes);
    list->indices = pinned->mapped;
    if (!call->device_list)
        return CM_OK;
    list->indices = call->device_list->place.mapped;
    return cm_launched(
        cm_backend->copy(queue, call->device_list->place.address, pinned->address, bytes));
}

static cm_status pair(const cm_block *block, const cm_queue *queue, const cm_pairing *pairing)
{
    if (pairing->tiles > 1) {
        size_t start = (size_t)((char *)pairing->pairs - block->place.mapped);
        size_t size = pairing->zeroed_words * sizeof(cm_word);
        cm_operand zeroed = {block->place, cm_shape_of((cm_span){start, start + size})};
        cm_pattern zero = cm_pattern_of("", 1);
        CM_TRY(cm_launched(cm_backend->fill(queue, &zeroed, &zero, (cm_span){0, size})));
        CM_TRY(cm_launched(cm_backend->mark_records(queue, pairing)));
    }
    return cm_launched(cm_backend->pair_records(queue, pairing));
}

static cm_record_job job_of(const cm_columns_call *call)
{
    return call->verb == CM_COLUMNS_SELECT ? CM_RECORDS_SELECT : CM_RECORDS_FILL_HOLES;
}

static cm_status launch(const cm_queue *queue, const cm_record_moves *moves)
{
    return moves->count > 0 ? cm_launched(cm_backend->move_records(queue, moves)) : CM_OK;
}

static cm_status copy_back(const cm_column_work *first, const cm_column_work *end,
                           const cm_queue *queue, cm_record_moves *moves)
{
    moves->job = CM_RECORDS_COPY;
    moves->rows = 1;
    moves->count = 0;
    const cm_column_work *last = NULL;
    for (const cm_column_work *work = first; work < end; work++)
        if (work->side == CM_DEVICE && work->copies_back && !cm_column_is_staged(work)) {
            moves->columns[moves->count++] = cm_column_move_of(
                work->source->place.mapped, work->target->place.mapped, work->new_size);
            last = work;
        }
    if (moves->count != 1) /* alone, it is the copy engine's, which needs no alignment */
        return launch(queue, moves);
    return cm_launched(cm_backend->copy(queue, last->source->place.address,
                                        last->target->place.address, last->new_size));
}

/* Launches the columns from `*next` on that can go together, and steps past them. */
static cm_status launch_group(const cm_columns_call *call, const cm_column_work **next,
                              const cm_queue *queue, cm_record_moves *moves)
{
    const cm_column_work *first = *next, *work = first, *end = call->work + call->count;
    moves->job = job_of(call);
    moves->rows = cm_columns_rows(call);
    moves->count = 0;
    for (; work < end && moves->count < CM_COLUMNS_OF_A_LAUNCH &&
           (work == first || !work->begins_group);
         work++) {
        if (work->side != CM_DEVICE)
            continue;
        cm_column_move *column = &moves->columns[moves->count++];
        const cm_place *to = &work->target->place, *from = &work->source->place;
        if (cm_column_is_staged(work))
            CM_TRY(
                cm_launched(cm_backend->copy(queue, to->address, from->address, work->old_size)));
        *column = cm_column_is_staged(work)
                      ? cm_column_move_of(from->mapped, to->mapped, work->record_size)
                      : cm_column_move_of(to->mapped, from->mapped, work->record_size);
        column->skipped = work->tally;
        column->error = work->error;
    }
    *next = work;
    CM_TRY(launch(queue, moves));
    return copy_back(first, work, queue, moves);
}

static cm_status launch_all(const cm_columns_call *call, const cm_queue *queue)
{
    cm_record_moves moves; /* too large to zero */
    cm_index_list list = call->list.shape.list;
    if (call->pinned_list)
        CM_TRY(upload_list(call, queue, &list));
    moves.pairing = (cm_pairing){.list = list};
    const cm_block *block = call->pairings[CM_DEVICE];
    if (block) {
        moves.pairing = cm_pairing_in(block->place.mapped, &list, cm_columns_rows(call));
        CM_TRY(pair(block, queue, &moves.pairing));
    }
    for (const cm_column_work *next = call->work; next < call->work + call->count;)
        CM_TRY(launch_group(call, &next, queue, &moves));
    return CM_OK;
}

static cm_status launch_on_own_device(const cm_columns_call *call)
{
    cm_queue queue;
    CM_TRY(cm_detour_begin(&call->queue, call->device, &queue));
    cm_backend->begin_trace(call->verb == CM_COLUMNS_SELECT ? "select records" : "remove records");
    cm_status status = launch_all(call, &queue);
    cm_backend->end_trace();
    return cm_detour_end(&call->queue, &queue, status);
}

cm_status cm_columns_move_on_device(cm_columns_call *call)
{
    CM_TRY(touch_all(call, NULL));
    cm_status status = CM_PAUSED(launch_on_own_device(call));

    /* Even after a failure, some of the work may be queued. */
    cm_stamp stamp;
    status = cm_first_failure(status, cm_stamp_begin(&stamp, &call->queue));
    status = cm_first_failure(status, touch_all(call, &stamp));
    cm_stamp_end(&stamp);
    return status;
}

void cm_columns_move_on_host(const cm_columns_call *call)
{
    cm_record_moves moves = {.job = job_of(call),
                             .rows = cm_columns_rows(call),
                             .count = 1,
                             .pairing.list = call->list.shape.list};
    if (call->pairings[CM_HOST]) {
        cm_pairing *pairing = &moves.pairing;
        *pairing = cm_pairing_in(call->pairings[CM_HOST]->place.address, &call->list.shape.list,
                                 moves.rows);
        if (pairing->tiles > 1) {
            memset(pairing->pairs, 0, pairing->zeroed_words * sizeof(cm_word));
            cm_loop_mark_records(pairing);
        }
        cm_loop_pair_records(pairing);
    }
    for (const cm_column_work *work = call->work; work < call->work + call->count; work++) {
        if (work->side != CM_HOST)
            continue;
        char *target = work->target->place.address, *source = work->source->place.address;
        moves.columns[0] = (cm_column_move){target, source, work->record_size, 1, NULL, NULL};
        cm_loop_move_records(&moves);
        if (work->copies_back)
            memcpy(source, target, work->new_size);
    }
}
