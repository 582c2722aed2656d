/* cm_copy_all(), and plans that live on among the other calls. */
#include "world.h"

enum {
    MOST_HANDLES = 4 * MAX_COPIES
};

/* What the copies of one batch have in common, so that their targets may often overlap. */
typedef struct style {
    cm_combine combine;
    cm_type type;
    bool has_index_buffers;
    bool is_disjoint; /* No source is a target, as in a halo exchange. */
} style;

static style pick_style(bool is_plan)
{
    style made = {.has_index_buffers = one_in(2), .is_disjoint = one_in(2)};
    if (one_in(2))
        return made;
    made.combine = one_in(2) ? CM_COMBINE_SUM : (cm_combine)(CM_COMBINE_MIN + below(2));
    /* Only a plan orders its sums, and a NaN may lose its payload even to a skipped index. */
    const bool is_exact = !made.has_index_buffers && (is_plan || made.combine != CM_COMBINE_SUM);
    made.type = (cm_type)(CM_TYPE_INT32 + below(is_exact ? CM_TYPE_DOUBLE : CM_TYPE_UINT64));
    return made;
}

static bool would_read_a_target(const batch *work, handle *target, handle *source)
{
    for (size_t k = 0; k < work->count; k++)
        if (root_of(work->copies[k].target) == root_of(source) ||
            root_of(work->copies[k].source) == root_of(target))
            return true;
    return root_of(target) == root_of(source);
}

static shape pick_operand(handle *buffer, size_t count, size_t unit, bool written, style kind)
{
    const int device = kind.has_index_buffers ? storage_of(buffer)->device : NO_DEVICE;
    const shape made = pick_elements(buffer, count, unit, written, device);
    list_take(&made);
    return made;
}

static void drop_lists_of(const struct copy *copy)
{
    cm_buffer_decref(copy->to.region.index_buffer);
    cm_buffer_decref(copy->from.region.index_buffer);
}

static bool is_aligned(handle *buffer, size_t size)
{
    return (buffer->offset | storage_of(buffer)->skew) % size == 0;
}

static void add_copy(batch *work, style kind, size_t share)
{
    struct copy made = {pick_handle(), .combine = kind.combine, .type = kind.type};
    made.source = pick_handle();
    const size_t size = type_size(kind.type);
    if (one_in(6) || !is_aligned(made.target, size) || !is_aligned(made.source, size)) {
        made.combine = CM_COMBINE_REPLACE;
        made.type = CM_TYPE_BYTES;
    }
    const size_t unit = type_size(made.type);
    const size_t room = smaller(size_of(made.target), size_of(made.source));
    const size_t count = pick_count(room / unit / share);
    if (count == 0 || (kind.is_disjoint && would_read_a_target(work, made.target, made.source)))
        return;
    made.to = pick_operand(made.target, count, unit, true, kind);
    made.from = pick_operand(made.source, count, unit, false, kind);
    work->copies[work->count++] = made;
    if (batch_clashes(work).in_sight && !one_in(6)) {
        drop_lists_of(&work->copies[--work->count]);
        return;
    }
    journal("  %zu: combine %d, type %d, to b%u %s from b%u %s", work->count - 1, (int)made.combine,
            (int)made.type, made.target->id, made.to.text, made.source->id, made.from.text);
}

static batch pick_batch(bool is_plan, cm_copy out[MAX_COPIES])
{
    batch work = {0};
    const style kind = pick_style(is_plan);
    const size_t tries = 1 + below(MAX_COPIES);
    for (size_t i = 0; i < tries; i++)
        add_copy(&work, kind, tries);
    for (size_t k = 0; k < work.count; k++) {
        const struct copy *copy = &work.copies[k];
        out[k] = (cm_copy){copy->target->buffer,
                           copy->to.region,
                           copy->source->buffer,
                           copy->from.region,
                           copy->combine,
                           copy->type,
                           {0}};
    }
    return work;
}

static void drop_lists(const batch *work)
{
    for (size_t k = 0; k < work->count; k++)
        drop_lists_of(&work->copies[k]);
}

static bool skips(const shape *where)
{
    for (size_t i = 0; i < where->count; i++)
        if (where->at[i] == SKIPPED)
            return true;
    return false;
}

/* False for one that checking mode would report. */
static bool batch_is_correct(const batch *work)
{
    if (!world.plan.checking)
        return true;
    for (const struct copy *copy = work->copies; copy < work->copies + work->count; copy++)
        if (skips(&copy->to) || skips(&copy->from) ||
            !may_read(cells_of(copy->source), &copy->from) ||
            (copy->combine != CM_COMBINE_REPLACE && !may_read(cells_of(copy->target), &copy->to)))
            return false;
    const clashes found = batch_clashes(work);
    return found.in_sight || !found.any;
}

static void batch_touches(const batch *work)
{
    for (const struct copy *copy = work->copies; copy < work->copies + work->count; copy++) {
        touches(copy->target, &copy->to, (use){EITHER_SIDE, .intent = CM_OVERWRITE});
        touches(copy->source, &copy->from, (use){EITHER_SIDE, .intent = CM_READ});
    }
}

static bool names_copy(size_t k)
{
    char name[32];
    snprintf(name, sizeof name, "copies[%zu]", k);
    return strstr(cm_last_error(), name);
}

/* Makes a call that takes the copies, and returns whether it succeeded. */
static bool submit(const batch *work, const cm_copy *copies, cm_stream stream, cm_plan **plan)
{
    const clashes found = batch_clashes(work);
    bool is_named = !found.in_sight;
    for (const struct copy *copy = work->copies; copy < work->copies + work->count; copy++) {
        const bool is_unclear =
            copy->combine == CM_COMBINE_REPLACE && hides_the_last(&copy->to, &copy->from);
        if (is_unclear)
            may_refuse(CM_ERROR_INVALID);
        is_named |= is_unclear || storage_of(copy->target)->shares_memory; /* another cause */
    }
    if (found.in_sight)
        must_refuse(CM_ERROR_INVALID);
    cm_status status;
    CALL(status = plan ? cm_plan_create(copies, work->count, plan)
                       : cm_copy_all(copies, work->count, stream));
    for (size_t k = 0; k < work->count; k++)
        for (size_t j = 0; j < k; j++)
            is_named |= found.pairs[k][j] && names_copy(k) && names_copy(j);
    require(is_named || status != CM_ERROR_INVALID, "no two copies that clash are named");
    return status == CM_OK;
}

static void batch_ended(const batch *work, bool succeeded)
{
    if (succeeded)
        batch_apply(work);
    handle *victim = NULL;
    for (const struct copy *copy = work->copies; copy < work->copies + work->count; copy++) {
        if (!passes_the_end(&copy->to) && !passes_the_end(&copy->from))
            continue;
        victim = copy->target;
        bad_list_met(victim, succeeded);
    }
    if (victim && succeeded)
        demand_failure(victim, false);
}

/* One copy that is refused keeps all from being done. */
static void spoil_one(const batch *work, cm_copy *copies)
{
    const size_t victim = below(work->count);
    const struct copy *copy = &work->copies[victim];
    journal("  %zu: the source leaves its buffer", victim);
    copies[victim].source_region = cm_range(size_of(copy->source), copy->from.count);
    must_refuse(CM_ERROR_RANGE);
}

void act_copy_all(void)
{
    cm_copy copies[MAX_COPIES];
    batch work = pick_batch(false, copies);
    if (work.count > 0 && one_in(12)) {
        const size_t chosen = below(work.count);
        lodge_list(work.copies[below(work.count)].target, &work.copies[chosen].from);
        copies[chosen].source_region = work.copies[chosen].from.region;
    }
    if (work.count > 0 && batch_is_correct(&work)) {
        cm_stream stream = stream_for(work.copies[0].target);
        journal("copy all of these, s%d", stream_number(stream));
        batch_touches(&work);
        if (one_in(16))
            spoil_one(&work, copies);
        batch_ended(&work, submit(&work, copies, stream, NULL));
    }
    drop_lists(&work);
}

/* A plan holds one reference to each, and to a view's parent, however many copies name it. */
static size_t distinct_handles(const batch *work, handle *out[MOST_HANDLES])
{
    size_t count = 0;
    for (size_t i = 0; i < 4 * work->count; i++) {
        handle *named = i % 2 ? work->copies[i / 4].source : work->copies[i / 4].target;
        out[count] = i % 4 < 2 ? named : root_of(named);
        size_t first = 0;
        while (out[first] != out[count])
            first++;
        count += first == count;
    }
    return count;
}

static void end_plan(kept_plan *kept)
{
    if (!kept->plan)
        return;
    handle *handles[MOST_HANDLES];
    const size_t handle_count = distinct_handles(&kept->batch, handles);
    for (size_t i = 0; i < handle_count; i++)
        hear_failures_of(handles[i]);
    journal("destroy p%td", kept - world.plans);
    CALL((cm_plan_destroy(kept->plan), CM_OK));
    kept->plan = NULL;
    for (size_t i = handle_count; i > 0; i--)
        handle_unreference(handles[i - 1]);
    for (size_t k = 0; k < kept->batch.count; k++) {
        const struct copy *copy = &kept->batch.copies[k];
        free(copy->to.records);
        free(copy->from.records);
    }
    drop_lists(&kept->batch);
}

/* False if a call with this operand must be refused. */
static bool operand_refit(handle *buffer, const shape *kept, shape *out)
{
    const cm_buffer *list = kept->region.index_buffer;
    const bool fits = shape_refit(kept, size_of(buffer), out);
    const bool is_near = !list || cm_buffer_device(list) == storage_of(buffer)->device;
    if (!fits)
        must_refuse(CM_ERROR_RANGE);
    if (!is_near)
        must_refuse(CM_ERROR_INVALID);
    return fits && is_near;
}

/* The batch as it is with the buffers of now. If that is false, the run must be refused. */
static bool plan_refit(const kept_plan *kept, batch *out)
{
    bool fits = true;
    *out = kept->batch;
    for (size_t k = 0; k < out->count; k++) {
        const struct copy *copy = &kept->batch.copies[k];
        fits &= operand_refit(copy->target, &copy->to, &out->copies[k].to);
        fits &= operand_refit(copy->source, &copy->from, &out->copies[k].from);
    }
    return fits;
}

static void run_plan(kept_plan *kept)
{
    struct copy *changed = &kept->batch.copies[below(kept->batch.count)];
    if (one_in(3))
        list_rotate(one_in(2) ? &changed->to : &changed->from);
    batch work;
    const bool fits = plan_refit(kept, &work);
    if (fits && !batch_is_correct(&work))
        return;
    cm_stream stream = stream_for(work.copies[0].target);
    journal("run p%td, s%d", kept - world.plans, stream_number(stream));
    if (fits)
        batch_touches(&work);
    else
        may_refuse(CM_ERROR_BUSY);
    for (size_t k = 0; k < work.count; k++)
        if (storage_of(work.copies[k].target)->shares_memory)
            may_refuse(CM_ERROR_INVALID);
    const bool done = CALL(cm_plan_run(kept->plan, stream));
    if (fits)
        batch_ended(&work, done);
    if (!fits && one_in(2))
        end_plan(kept);
}

void act_make_plan(void)
{
    kept_plan *kept = &world.plans[below(PLANS)];
    end_plan(kept);
    cm_copy copies[MAX_COPIES];
    batch work = pick_batch(true, copies);
    journal("make p%td of these", kept - world.plans);
    if (work.count == 0 || !batch_is_correct(&work) || !submit(&work, copies, NULL, &kept->plan)) {
        require(!kept->plan, "a failed call wrote its output");
        drop_lists(&work);
        return;
    }
    handle *handles[MOST_HANDLES];
    for (size_t i = distinct_handles(&work, handles); i > 0; i--)
        handles[i - 1]->references++;
    for (struct copy *copy = work.copies; copy < work.copies + work.count; copy++) {
        copy->to = shape_keep(&copy->to);
        copy->from = shape_keep(&copy->from);
    }
    kept->batch = work;
    if (one_in(2))
        run_plan(kept);
}

void act_run_plan(void)
{
    const size_t first = below(PLANS);
    kept_plan *kept = &world.plans[world.plans[first].plan ? first : (first + 1) % PLANS];
    if (kept->plan)
        run_plan(kept);
}

void act_end_plan(void)
{
    end_plan(&world.plans[below(PLANS)]);
}

void plans_finish(void)
{
    foreach (kept, world.plans)
        end_plan(kept);
}
