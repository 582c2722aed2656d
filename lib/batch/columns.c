/* The public calls on columns: what they refuse, what they claim, and the order of their steps. */
#include "base/heap.h"
#include "batch/columns_memory.h"
#include "batch/columns_moves.h"
#include "coherence/aliasing.h"
#include "coherence/call.h"
#include "coherence/check.h"
#include "coherence/strays.h"
#include "coherence/zeros.h"
#include "geometry/region.h"
#include "memory/cache.h"
#include "memory/watch.h"
#include "storage/sharing.h"

#include <stdlib.h>

/* Makes a failure that of column `i`. */
#define TRY_COLUMN(call, i, expression) CM_TRY(((call)->claims.culprit = (i), (expression)))

static cm_buffer *index_buffer_of(const cm_columns_call *call)
{
    return call->region ? call->region->index_buffer : NULL;
}

static cm_status require_column(const cm_columns_call *call, const cm_column *column)
{
    const cm_buffer *indices = index_buffer_of(call);
    CM_TRY(cm_require_buffer(column->buffer));
    CM_TRY(cm_require_root(column->buffer));
    if (column->record_size == 0)
        return cm_fail(CM_ERROR_INVALID, "record_size is 0");
    if (indices && indices->root == column->buffer)
        return cm_fail(CM_ERROR_INVALID, "the column is also the index buffer");
    return CM_OK;
}

static cm_status require_arguments(cm_columns_call *call)
{
    const cm_column *columns = call->columns;
    if (call->region && call->region->kind != CM_REGION_INDEXED)
        return cm_fail(CM_ERROR_INVALID, "the list is not from cm_indexed() or cm_indexed_by()");
    CM_TRY(cm_require_index_buffer(index_buffer_of(call)));
    CM_TRY(call->count > 0 ? cm_require(columns) : CM_OK);
    if (call->count > CM_MAX_SIZE)
        return cm_fail(CM_ERROR_RANGE, "%zu columns cannot exist", call->count);
    for (size_t i = 0; i < call->count; i++)
        TRY_COLUMN(call, i, require_column(call, &columns[i]));
    return CM_OK;
}

/* The only place where handles become storages: the columns', then the list's. */
static cm_storage *storage_at(const void *context, size_t i)
{
    const cm_columns_call *call = context;
    const cm_buffer *buffer = i < call->count ? call->columns[i].buffer : index_buffer_of(call);
    return buffer ? buffer->root->storage : NULL;
}

/* Each storage is locked once, in the order of the columns, so a repeat leaves a lock out. */
static cm_status require_distinct(cm_columns_call *call)
{
    const cm_locks *locks = &call->claims.locks;
    if (locks->count == call->count + !!index_buffer_of(call))
        return CM_OK;
    size_t repeat = 0, first = 0;
    while (repeat < locks->count && locks->storages[repeat] == storage_at(call, repeat))
        repeat++;
    while (storage_at(call, first) != storage_at(call, repeat))
        first++;
    call->claims.culprit = repeat;
    return cm_fail(CM_ERROR_INVALID, "the buffer is also columns[%zu]", first);
}

/* Whether kernels work on the column in its shadow, as the budget has no room for all columns. */
static bool is_visited(const cm_columns_call *call, const cm_storage *storage)
{
    return cm_claims_leave_spilled(&call->claims, storage) && storage->host_block &&
           storage->host_block->place.mapped;
}

/* Where a column's records move. Unwritten ones need not, unless a list has skips to count. */
static cm_claim claim_for(const cm_columns_call *call, cm_storage *storage)
{
    cm_span whole = cm_whole(storage);
    cm_claim claim = {.storage = storage,
                      .bytes = cm_grid_of(whole),
                      .bounds = whole,
                      .side = CM_EITHER_SIDE,
                      .exclusive = true};
    bool is_written =
        storage->exposed || cm_ranges_find(&storage->ranges, whole, CM_ANY_STATE & ~CM_NOWHERE);
    if (cm_columns_rows(call) == 0 || (!is_written && !index_buffer_of(call)))
        return claim;
    bool stays_spilled = cm_claims_leave_spilled(&call->claims, storage) && storage->host_block &&
                         (is_visited(call, storage) || !index_buffer_of(call));
    claim.side = (index_buffer_of(call) || cm_lives_on_device(storage)) && !stays_spilled
                     ? CM_DEVICE
                     : CM_HOST;
    claim.outcome = is_written ? CM_BECOMES_NEWER : CM_STAYS;
    claim.writes = claim.fetches = true;
    claim.keeps_unwritten = !is_written;
    return claim;
}

static cm_status claim_columns(cm_columns_call *call)
{
    cm_claims *set = &call->claims;
    call->on_host = call->on_device = 0;
    for (size_t i = 0; i < call->count; i++) {
        cm_claim *claim = cm_claims_next(set);
        *claim = claim_for(call, storage_at(call, i));
        TRY_COLUMN(call, i, cm_claims_admit(set, claim));
        claim->needs |= CM_NEEDS_STEP;
        cm_side side =
            claim->side == CM_HOST && is_visited(call, claim->storage) ? CM_DEVICE : claim->side;
        call->work[i] = (cm_column_work){.storage = claim->storage,
                                         .record_size = call->columns[i].record_size,
                                         .old_size = claim->bounds.end,
                                         .side = side,
                                         .home = claim->side};
        call->on_host += side == CM_HOST;
        call->on_device += side == CM_DEVICE;
    }
    set->needs |= CM_NEEDS_STEP;
    return set->needs & CM_NEEDS_TURN ? CM_AGAIN : CM_OK;
}

static cm_status require_like_first(const cm_columns_call *call, const cm_column_work *work)
{
    size_t records = work->old_size / work->record_size;
    if (work->storage->device != call->device)
        return cm_fail(CM_ERROR_INVALID, "the buffer is on device %d, but columns[0] on device %d",
                       work->storage->device, call->device);
    if (records * work->record_size != work->old_size)
        return cm_fail(CM_ERROR_INVALID, "%zu bytes are no whole number of records of %zu bytes",
                       work->old_size, work->record_size);
    if (records != call->old_records)
        return cm_fail(CM_ERROR_INVALID, "there are %zu records, but %zu in columns[0]", records,
                       call->old_records);
    return CM_OK;
}

static cm_status refuse_repeats(const cm_index_list *list, size_t rows)
{
    cm_record_set seen = {.bits = cm_record_set_bits(rows)};
    if (!(seen.slots = cm_allocate_zeroed(sizeof *seen.slots << seen.bits)))
        return CM_ERROR_HOST_MEMORY;
    size_t row = 0;
    while (row < rows && cm_record_set_add(&seen, cm_indices_record(list, row)))
        row++;
    free(seen.slots);
    if (row < rows)
        return cm_fail(CM_ERROR_INVALID, "indices[%zu] is %zu, which was listed before", row,
                       cm_indices_record(list, row) + list->base);
    return CM_OK;
}

static cm_status claim_list(cm_columns_call *call)
{
    cm_part *list = &call->list;
    cm_region region = *call->region;
    region.offset = 0;
    region.width = region.row_pitch = call->work[0].record_size;
    CM_TRY(cm_part_resolve(list, call->columns[0].buffer, &region));
    if (list->list_storage) {
        cm_claim *claim = cm_claims_next(&call->claims);
        *claim = (cm_claim){.storage = list->list_storage,
                            .bytes = cm_grid_of(list->list_span),
                            .bounds = list->list_span,
                            .side = CM_DEVICE,
                            .fetches = true};
        CM_TRY(cm_claims_admit(&call->claims, claim));
    }
    call->new_records = region.rows;
    if (call->verb == CM_COLUMNS_SELECT)
        return CM_OK;
    if (region.rows > 0 && !list->list_storage)
        CM_TRY(refuse_repeats(&list->shape.list, region.rows));
    if (region.rows > call->old_records)
        return cm_fail(CM_ERROR_RANGE, "%zu records cannot be removed from %zu", region.rows,
                       call->old_records);
    call->new_records = call->old_records - region.rows;
    return CM_OK;
}

static cm_status allow_change(const cm_columns_call *call, cm_column_work *work,
                              const cm_claim *claim)
{
    cm_storage *storage = work->storage;
    if (__builtin_mul_overflow(call->new_records, work->record_size, &work->new_size) ||
        work->new_size > CM_MAX_SIZE)
        return cm_fail(CM_ERROR_RANGE, "%zu records of %zu bytes exceed the limit of %zu bytes",
                       call->new_records, work->record_size, CM_MAX_SIZE);
    if (work->new_size < work->old_size)
        CM_TRY(cm_allow_cut(storage, work->new_size));
    if (work->new_size > work->old_size) /* an exposed side gets zeros */
        CM_TRY(cm_sharing_allow_write(storage));
    if (claim->writes)
        CM_TRY(cm_opens_allow_call(storage, work->home, &claim->bytes, true));
    if (claim->writes && work->home == CM_DEVICE && call->verb == CM_COLUMNS_SELECT)
        CM_TRY(cm_opens_allow_move(storage, CM_DEVICE)); /* even one of no bytes has a pointer */
    if (work->new_size <= storage->capacity)
        return CM_OK;
    work->growth =
        (cm_relocation){.storage = storage, .capacity = cm_ample_capacity(storage, work->new_size)};
    return cm_relocation_allow(&work->growth);
}

/* All that can be refused is refused here. */
static cm_status admit(cm_columns_call *call, cm_stream stream)
{
    cm_claims *set = &call->claims;
    CM_TRY(require_distinct(call));
    call->device = storage_at(call, 0)->device;
    set->queue = &call->queue;
    TRY_COLUMN(call, CM_NO_COLUMN, cm_backend->identify(stream, call->device, &call->queue));
    CM_TRY(claim_columns(call));
    call->old_records = call->work[0].old_size / call->work[0].record_size;
    for (size_t i = 0; i < call->count; i++)
        TRY_COLUMN(call, i, require_like_first(call, &call->work[i]));
    if (call->region)
        TRY_COLUMN(call, CM_NO_COLUMN, claim_list(call));
    for (size_t i = 0; i < call->count; i++)
        TRY_COLUMN(call, i, allow_change(call, &call->work[i], &set->items[i]));
    return CM_OK;
}

static cm_status promise_paint(cm_column_work *work, const cm_claim *claim)
{
    if (claim->outcome != CM_STAYS || work->new_size <= work->old_size || work->old_size == 0)
        return CM_OK;
    CM_TRY(cm_ranges_reserve(&work->storage->ranges, 1));
    work->is_promised = true;
    return CM_OK;
}

/* A list may lie in a column's wrapped or exposed memory. */
static cm_status set_list_apart(cm_columns_call *call)
{
    cm_part *list = &call->list;
    cm_span addresses =
        list->list_storage
            ? cm_place_addresses(&cm_side_block(list->list_storage, CM_DEVICE)->place,
                                 list->list_span)
            : cm_host_list_addresses(&list->shape);
    for (size_t i = 0; i < call->count; i++) {
        cm_storage *storage = call->work[i].storage;
        if (!cm_storage_aliases(storage, CM_EITHER_SIDE, (cm_span){0, storage->capacity},
                                addresses))
            continue;
        call->claims.culprit = i;
        if (list->list_storage)
            return cm_fail(CM_ERROR_INVALID, "the index list lies within the column's memory");
        free(call->own_list); /* that of an earlier attempt */
        return cm_host_list_copy(&list->shape, &call->own_list);
    }
    return CM_OK;
}

static cm_status reserve(cm_columns_call *call)
{
    cm_claims *set = &call->claims;
    CM_TRY(cm_claims_reserve(set));
    for (size_t i = 0; i < call->count; i++)
        TRY_COLUMN(call, i, promise_paint(&call->work[i], &set->items[i]));
    CM_TRY(cm_columns_rows(call) > 0 ? set_list_apart(call) : CM_OK);
    if (call->list.list_storage) {
        TRY_COLUMN(call, CM_NO_COLUMN,
                   cm_part_point_to_list(&call->list, call->list.storage, &call->queue));
        if (cm_checking())
            CM_TRY(cm_check_list(&call->list,
                                 CM_LIST_UNPADDED |
                                     (call->verb == CM_COLUMNS_REMOVE ? CM_LIST_UNIQUE : 0),
                                 &call->queue));
    }
    return cm_columns_take_memory(call);
}

/* Does the host's waits, and copies what a growing column keeps as it is: all of it, unless its
 * records move; then only an exposed side on which they do not. */
static cm_status await_and_carry(cm_claims *set, cm_claim *claim)
{
    cm_column_work *work = cm_column_work_of(set, claim);
    cm_storage *storage = work->storage;
    if (work->side == CM_HOST) {
        CM_TRY(cm_waiter_await(&set->waiter, storage, &work->source->uses, &cm_all_bytes, true));
        CM_TRY(cm_waiter_await(NULL, storage, &work->target->uses, &cm_all_bytes, true));
    }
    if (!work->growth.storage)
        return CM_OK;
    CM_TRY(cm_relocation_await(&work->growth));
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        if (!claim->writes ||
            (cm_is_exposed(storage, side) && work->growth.blocks[side] != work->target))
            CM_TRY(cm_relocation_carry(&work->growth, side, set));
    return CM_OK;
}

/* The claim's excuse covers neither another block nor the bytes that a column gains. */
static cm_status excuse_target(cm_claims *set, cm_claim *claim)
{
    const cm_column_work *work = cm_column_work_of(set, claim);
    const cm_block *block = work->copies_back ? work->source : work->target;
    cm_grid bytes = cm_grid_of((cm_span){0, work->new_size});
    if (claim->writes && block->watch)
        cm_watch_forget(block->watch, &bytes);
    return CM_OK;
}

static cm_status zero_gained(cm_claims *set, cm_claim *claim)
{
    const cm_column_work *work = cm_column_work_of(set, claim);
    cm_relocation move = work->growth;
    move.storage = work->storage;
    return cm_zeros_write_gained(&move, (cm_span){work->old_size, work->new_size}, set->queue);
}

static cm_status move(cm_columns_call *call)
{
    CM_TRY(cm_columns_for_each(call, await_and_carry));
    if (call->verb == CM_COLUMNS_RESIZE)
        CM_TRY(cm_columns_for_each(call, zero_gained));
    CM_TRY(cm_claims_fetch(&call->claims));
    if (cm_checking())
        cm_columns_for_each(call, excuse_target);
    if (call->on_device)
        TRY_COLUMN(call, CM_NO_COLUMN, cm_columns_move_on_device(call));
    if (call->on_host) {
        cm_pausable *paused = cm_pause();
        cm_columns_move_on_host(call);
        cm_resume(paused);
    }
    return CM_OK;
}

static cm_status commit(cm_claims *set, cm_claim *claim)
{
    cm_column_work *work = cm_column_work_of(set, claim);
    cm_storage *storage = work->storage;
    cm_traffic *traffic = &storage->owner->traffic;
    bool is_rewritten = claim->outcome != CM_STAYS;
    cm_span gained = {cm_min(work->old_size, work->new_size), work->new_size};
    if (cm_checking()) { /* the excuse is the old block's */
        cm_strays_end_claim(claim, set->queue);
        claim->excuse = NULL;
    }
    cm_columns_settle_memory(work);
    if (is_rewritten && gained.start < gained.end)
        cm_validity_replace(storage, work->home, work->new_size);
    else
        cm_validity_resize(storage, work->new_size);

    cm_traffic_sized(traffic, work->new_size);
    if (is_rewritten && work->side == CM_DEVICE) {
        cm_place here = cm_side_block(storage, work->home)->place, device = here;
        size_t moved = cm_columns_rows(cm_columns_call_of(set)) * work->record_size;
        if (work->home == CM_HOST) {
            device.device = storage->device;
            cm_traffic_moved(traffic, &device, &here, claim->bounds, moved);
        }
        cm_traffic_moved(traffic, &here, &device, claim->bounds, moved);
    }
    if (cm_checking()) {
        cm_check_arm(storage, is_rewritten ? (cm_span){0, 0} : gained);
        if (is_rewritten && !cm_is_single_copy(storage))
            cm_check_poison(storage, cm_other(work->home), gained, CM_ANY_STATE);
    }
    return CM_OK;
}

/* What was launched before a failure may have written over the guards. */
static cm_status restore_guards(cm_claims *set, cm_claim *claim)
{
    (void)set;
    cm_check_arm(claim->storage, (cm_span){0, 0});
    return CM_OK;
}

static cm_status change(cm_columns_call *call)
{
    CM_TRY(reserve(call));
    cm_status status = move(call);
    if (status == CM_OK) {
        cm_claims_paint(&call->claims);
        return cm_columns_for_each(call, commit);
    }
    if (status == CM_ERROR_DEVICE && cm_checking() &&
        (call->on_device || call->verb == CM_COLUMNS_RESIZE)) {
        cm_columns_for_each(call, restore_guards);
        call->claims.culprit = CM_NO_COLUMN;
    }
    return status;
}

/* True if the call must start again. */
static bool attempt(cm_columns_call *call, cm_stream stream, cm_status *status)
{
    cm_claims_lock(&call->claims, storage_at, call, call->count + 1);
    *status = admit(call, stream);
    if (*status != CM_OK)
        return cm_claims_end(&call->claims, status);
    *status = change(call);
    if (*status != CM_OK)
        cm_columns_undo_growth(call);
    for (const cm_column_work *work = call->work; work < call->work + call->count; work++)
        if (work->is_promised)
            cm_ranges_unreserve(&work->storage->ranges, 1);
    /* A set that waits for its turn comes back with its locks, but has taken nothing. */
    bool again = cm_claims_end(&call->claims, status);
    cm_columns_give_memory(call);
    return again;
}

static cm_status run(cm_columns_call *call, cm_stream stream)
{
    struct {
        cm_column_work work[CM_FEW_COLUMNS];
        cm_claim claims[CM_FEW_COLUMNS + 1];
        cm_storage *locked[CM_FEW_COLUMNS + 1];
    } few;
    size_t room = call->count + 1;
    cm_column_work *many = NULL;
    if (call->count <= CM_FEW_COLUMNS) {
        call->work = few.work;
        cm_claims_init(&call->claims, few.claims, few.locked);
    } else {
        call->claims.culprit = CM_NO_COLUMN;
        many = cm_reallocate(NULL, room * (sizeof *many + sizeof(cm_claim) + sizeof(void *)));
        if (!many)
            return CM_ERROR_HOST_MEMORY;
        call->work = many;
        cm_claim *claims = (void *)(many + room);
        cm_claims_init(&call->claims, claims, (void *)(claims + room));
    }
    cm_status status;
    while (attempt(call, stream, &status))
        continue;
    free(many);
    free(call->own_list);
    call->work = NULL;
    return status;
}

static cm_status enter(cm_columns_call call, cm_stream stream, const char *function)
{
    const cm_column *columns = call.columns;
    call.claims.culprit = CM_NO_COLUMN;
    cm_status status = require_arguments(&call);
    if (status == CM_OK && call.count > 0)
        status = cm_cache_tidy_after(run(&call, stream));
    size_t culprit = call.claims.culprit;
    if (status == CM_OK || culprit >= call.count)
        return cm_publish(status, function, NULL);
    cm_note_subject("columns[%zu]", culprit);
    return cm_publish(status, function, cm_name_of(columns[culprit].buffer));
}

cm_status cm_columns_resize(const cm_column *columns, size_t count, size_t records,
                            cm_stream stream)
{
    return enter((cm_columns_call){CM_COLUMNS_RESIZE, columns, count, .new_records = records},
                 stream, __func__);
}

cm_status cm_columns_select(const cm_column *columns, size_t count, cm_region list,
                            cm_stream stream)
{
    return enter((cm_columns_call){CM_COLUMNS_SELECT, columns, count, .region = &list}, stream,
                 __func__);
}

cm_status cm_columns_remove(const cm_column *columns, size_t count, cm_region list,
                            cm_stream stream)
{
    return enter((cm_columns_call){CM_COLUMNS_REMOVE, columns, count, .region = &list}, stream,
                 __func__);
}
