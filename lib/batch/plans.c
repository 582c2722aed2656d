/* The public calls on batches and plans. */
#include "base/heap.h"
#include "batch/aliases.h"
#include "batch/at_once.h"
#include "batch/in_turn.h"
#include "batch/invert.h"
#include "batch/mistakes.h"
#include "batch/overlap.h"
#include "coherence/ensure.h"
#include "storage/life.h"

#include <stdlib.h>

struct cm_plan {
    cm_batch batch;
    size_t held;             /* the members that it has a reference to */
    cm_table table;          /* whose bytes have gone to `table_buffer` */
    cm_buffer *table_buffer; /* NULL if one kernel could never do the batch */
};

static cm_status publish(cm_status status, const char *function, const cm_culprit *culprit)
{
    if (status != CM_OK)
        cm_publish_error(function, culprit->target ? cm_name_of(culprit->target) : "",
                         cm_name_of(culprit->source));
    return status;
}

static cm_status try_with_new_table(cm_run *run, bool *done)
{
    cm_table table = {0};
    cm_status status = cm_table_make(&table, run->batch, cm_run_combines_on_host(run));
    if (status == CM_OK)
        status = cm_run_at_once(run, &table, done);
    cm_table_free(&table);
    return status == CM_ERROR_UNSUPPORTED && !*done ? CM_OK : status;
}

/* With the members locked. The run's batch is either a plan's, or one that runs `once`. */
static cm_status attempt(cm_run *run, const cm_plan *plan, cm_batch *once, cm_stream stream)
{
    const cm_batch *batch = run->batch;
    CM_TRY(cm_backend->identify(stream, cm_batch_storage(batch, 0)->device, &run->queue));
    if (batch->entry_count == 0)
        return CM_OK;
    cm_claim *items = cm_reallocate(run->room, batch->stake_count * sizeof *items +
                                                   batch->slot_count * sizeof(char *));
    if (!items)
        return CM_ERROR_HOST_MEMORY;
    run->room = run->claims.items = items;
    run->claims.queue = &run->queue;
    run->slots = (char **)(items + batch->stake_count);

    CM_TRY(cm_run_claim(run));
    CM_TRY(cm_run_find_aliases(run));
    CM_TRY(cm_checking() ? cm_run_check(run) : CM_OK);
    bool done = false;
    if ((!plan || plan->table_buffer) && cm_run_fits_one_kernel(run))
        CM_TRY(plan ? cm_run_at_once(run, &plan->table, &done) : try_with_new_table(run, &done));
    if (done)
        return CM_OK;
    CM_TRY(once ? cm_batch_keep_lists(once) : CM_OK); /* they may lie in a target's memory */
    return cm_run_in_turn(run);
}

static cm_status begin_run(cm_run *run)
{
    cm_storage **locked = cm_reallocate(NULL, run->batch->member_count * sizeof(cm_storage *));
    static cm_claim none_yet;
    cm_claims_init(&run->claims, &none_yet, locked);
    return locked ? CM_OK : CM_ERROR_HOST_MEMORY;
}

static void lock_members(cm_run *run)
{
    cm_claims_lock(&run->claims, cm_batch_storage, run->batch, run->batch->member_count);
}

static cm_status end_run(cm_run *run, cm_status status)
{
    free(run->room);
    free(run->claims.locks.storages);
    return status;
}

static cm_status copy_all(cm_run *run, cm_batch *batch, const cm_copy *copies, size_t count,
                          cm_stream stream)
{
    CM_TRY(cm_batch_gather(batch, copies, count, &run->culprit));
    if (count == 0)
        return CM_OK;
    CM_TRY(begin_run(run));
    cm_status status;
    do {
        lock_members(run);
        if ((status = cm_batch_resolve(batch, copies, count, &run->culprit)) == CM_OK &&
            (status = cm_batch_survey(batch, &run->culprit)) == CM_OK &&
            (status = cm_batch_refuse_overlap(batch, &run->culprit)) == CM_OK)
            status = attempt(run, NULL, batch, stream);
    } while (cm_claims_end(&run->claims, &status));
    return end_run(run, status);
}

cm_status cm_copy_all(const cm_copy *copies, size_t count, cm_stream stream)
{
    cm_batch batch = {0};
    cm_run run = {.batch = &batch};
    cm_status status = copy_all(&run, &batch, copies, count, stream);
    cm_batch_free(&batch);
    return publish(status, __func__, &run.culprit);
}

static cm_status run_plan(cm_run *run, const cm_plan *plan, cm_stream stream)
{
    CM_TRY(cm_require_no_fork());
    CM_TRY(cm_require(plan));
    if (plan->batch.member_count == 0)
        return CM_OK;
    run->batch = &plan->batch;
    CM_TRY(begin_run(run));
    cm_status status;
    do {
        lock_members(run);
        status = attempt(run, plan, NULL, stream);
    } while (cm_claims_end(&run->claims, &status));
    return end_run(run, status);
}

cm_status cm_plan_run(cm_plan *plan, cm_stream stream)
{
    cm_run run = {0};
    return publish(run_plan(&run, plan, stream), __func__, &run.culprit);
}

/* No other thread knows the buffer yet, so it needs no lock. */
static cm_status upload_table(cm_plan *plan, int device)
{
    size_t size = plan->table.size;
    CM_TRY(cm_storage_create_hidden("(a plan's table)", size, device, &plan->table_buffer));
    cm_part whole = {.storage = plan->table_buffer->storage,
                     .shape = cm_shape_of((cm_span){0, size})};
    CM_TRY(cm_side_ensure(whole.storage, CM_DEVICE, NULL));
    cm_endpoint target = cm_side_endpoint(&whole, CM_DEVICE);
    cm_endpoint source = cm_memory_endpoint(cm_pageable_place(plan->table.bytes), size);
    CM_TRY(cm_flow_run(&(cm_flow){&target, &source, .waits = true, .uncounted = true}));
    cm_validity_change(whole.storage, CM_DEVICE, whole.shape.bounds, CM_BECOMES_NEWER);
    return cm_batch_add_table(&plan->batch, plan->table_buffer, size);
}

static cm_status resolve(cm_batch *batch, const cm_copy *copies, size_t count, cm_culprit *culprit,
                         int *device)
{
    cm_locks locks = {.storages = cm_reallocate(NULL, batch->member_count * sizeof(cm_storage *))};
    if (!locks.storages)
        return CM_ERROR_HOST_MEMORY;
    cm_locks_take(&locks, cm_batch_storage, batch, batch->member_count);
    *device = cm_batch_storage(batch, 0)->device;
    cm_status status = cm_batch_resolve(batch, copies, count, culprit);
    if (status == CM_OK)
        status = cm_batch_require_storages(batch, culprit);
    cm_locks_release(&locks);
    free(locks.storages);
    return status;
}

static cm_status prepare(cm_plan *plan, const cm_copy *copies, size_t count, cm_culprit *culprit)
{
    cm_batch *batch = &plan->batch;
    CM_TRY(cm_batch_gather(batch, copies, count, culprit));
    if (count == 0)
        return CM_OK;
    for (; plan->held < batch->member_count; plan->held++)
        cm_buffer_incref(batch->members[plan->held].buffer);
    int device;
    CM_TRY(resolve(batch, copies, count, culprit, &device));
    CM_TRY(cm_batch_survey(batch, culprit));
    CM_TRY(cm_batch_refuse_overlap(batch, culprit));
    CM_TRY(cm_batch_keep_lists(batch));
    if (batch->entry_count == 0 || batch->overwrites_sources)
        return CM_OK;
    cm_status status = cm_table_make(&plan->table, batch, true);
    status = status == CM_OK                  ? upload_table(plan, device)
             : status == CM_ERROR_UNSUPPORTED ? CM_OK
                                              : status;
    cm_table_free(&plan->table);
    return status;
}

static cm_status create(const cm_copy *copies, size_t count, cm_plan **out, cm_culprit *culprit)
{
    CM_TRY(cm_require(out));
    cm_plan *plan = cm_allocate_zeroed(sizeof *plan);
    if (!plan)
        return CM_ERROR_HOST_MEMORY;
    cm_status status = prepare(plan, copies, count, culprit);
    if (status == CM_OK)
        *out = plan;
    else
        cm_plan_destroy(plan);
    return status;
}

cm_status cm_plan_create(const cm_copy *copies, size_t count, cm_plan **out)
{
    cm_culprit culprit = {0};
    return publish(create(copies, count, out, &culprit), __func__, &culprit);
}

void cm_plan_destroy(cm_plan *plan)
{
    if (!plan || cm_forked)
        return;
    if (plan->table_buffer)
        cm_storage_end(plan->table_buffer->storage);
    for (size_t i = 0; i < plan->held; i++)
        cm_buffer_decref(plan->batch.members[i].buffer);
    cm_batch_free(&plan->batch);
    free(plan);
}
