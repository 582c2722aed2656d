/* Steps that live on among the other calls. Whether or not a run calls the body, the model expects
 * the status and the effects of the body's calls, one after the other. */
#include "script.h"

enum {
    STEPS = 2
};

typedef struct kept_step {
    cm_step *step; /* NULL if the entry is free. */
    script text;
    uint32_t salt;
} kept_step;

/* A line with the buffers that it meets in one run. */
typedef struct deed {
    const order *order;
    handle *target, *source;
    shape to, from;
    batch work;
} deed;

static kept_step steps[STEPS];
size_t model_replays;

void steps_forget(void)
{
    memset(steps, 0, sizeof steps);
}

static bool overlap(const deed *next)
{
    return storage_of(next->target) == storage_of(next->source) &&
           next->target->offset + next->to.begin < next->source->offset + next->from.end &&
           next->source->offset + next->from.begin < next->target->offset + next->to.end;
}

static bool select_fits(const line *text, deed *next)
{
    const size_t count = text->to.region.rows;
    next->to = list_shape(text->to.region, text->to.records, count, true);
    return !next->target->parent && size_of(next->target) == count * text->order.size &&
           cm_buffer_device(text->to.region.index_buffer) == storage_of(next->target)->device;
}

/* False if the line no longer makes sense with these buffers. */
static bool refit(const line *text, const cast *players, deed *next)
{
    *next = (deed){&text->order, players->operands[text->order.target],
                   .source = players->operands[text->order.source]};
    switch (text->order.verb) {
    case VERB_MIX:
        return operand_refit(next->target, &text->to, &next->to) && next->to.count > 0 &&
               (!next->source || (operand_refit(next->source, &text->from, &next->from) &&
                                  next->from.count > 0 && !overlap(next)));
    case VERB_COPY:
        return operand_refit(next->target, &text->to, &next->to) &&
               operand_refit(next->source, &text->from, &next->from) &&
               next->to.count == next->from.count;
    case VERB_FILL:
    case VERB_PREFETCH:
        return operand_refit(next->target, &text->to, &next->to);
    case VERB_RUN_PLAN:
        return world.plans[text->plan].plan && plan_refit(&world.plans[text->plan], &next->work) &&
               batch_is_correct(&next->work);
    case VERB_SWAP:
        return !next->target->parent && !next->source->parent &&
               (size_of(next->target) == size_of(next->source) ||
                !(next->target->views || next->source->views));
    case VERB_SELECT:
        return select_fits(text, next);
    default:
        return true;
    }
}

/* Spells the script out for the buffers of now. */
static bool bind(const script *text, deed *deeds, body_arguments *out)
{
    cast players = cast_of(text);
    for (size_t i = 0; i < OPERANDS; i++)
        out->operands[i] = players.operands[i]->buffer;
    for (out->count = 0; out->count < text->count; out->count++) {
        const line *next = &text->lines[out->count];
        deed *bound = &deeds[out->count];
        if (!refit(next, &players, bound) ||
            (world.plan.checking && (skips(&bound->to) || skips(&bound->from))))
            break;
        if (bound->to.records && !bound->to.region.index_buffer)
            list_supply(&bound->to, false, NO_DEVICE);
        order *told = &out->orders[out->count];
        *told = next->order;
        told->to = bound->to.region;
        told->from = bound->from.region;
        told->plan = told->verb == VERB_RUN_PLAN ? world.plans[next->plan].plan : NULL;
        told->stream = next->on_other_stream ? pick_stream(0) : NULL;
        cast_follow(&players, told);
    }
    cast_unswap(&players);
    calls_expect_nothing();
    return out->count > 0 && out->count == text->count;
}

static void expect_access(handle *buffer, const shape *where, use how)
{
    touches(buffer, where, how);
    if (!reaches(how.stream, storage_of(buffer)))
        must_refuse(CM_ERROR_INVALID);
}

static void expect(const deed *next, cm_stream stream)
{
    const order *told = next->order;
    const use writing = {EITHER_SIDE, .intent = CM_OVERWRITE};
    cm_stream own = told->side == CM_HOST ? NULL : stream;
    switch (told->verb) {
    case VERB_MIX:
        expect_access(next->target, &next->to, (use){told->side, told->intent, own, true});
        if (next->source)
            expect_access(next->source, &next->from, (use){told->side, CM_READ, own, true});
        if (next->source && told->at_once && !stream && !is_single_copy(storage_of(next->source)) &&
            !are_peers(storage_of(next->target)->device, storage_of(next->source)->device))
            must_refuse(CM_ERROR_INVALID); /* the default stream is that of the first's device */
        break;
    case VERB_COPY:
        touches(next->source, &next->from, (use){EITHER_SIDE, .intent = CM_READ});
        touches(next->target, &next->to, writing);
        break;
    case VERB_FILL:
        touches(next->target, &next->to, writing);
        break;
    case VERB_RUN_PLAN:
        batch_touches(&next->work);
        break;
    case VERB_PREFETCH:
        touches(next->target, &next->to, (use){told->side, .intent = CM_READ});
        break;
    case VERB_SELECT:
        expect_records_to_move(next->target, true);
        break;
    case VERB_RESIZE: /* to its own size; a later swap may have changed the capacity by now */
        if (next->target->parent)
            must_refuse(CM_ERROR_UNSUPPORTED);
        break;
    default:
        break;
    }
}

static cell *mixed_values(const deed *next, uint8_t term)
{
    cell *values = gather(cells_of(next->target), &next->to);
    const cell *inputs = next->source ? gather(cells_of(next->source), &next->from) : NULL;
    for (size_t i = 0; i < next->to.count; i++) {
        const int old = next->order->intent == CM_READ_WRITE ? values[i] : 0;
        const int input = inputs ? inputs[i % next->from.count] : 0;
        values[i] = (cell)(old == UNDEFINED || input == UNDEFINED
                               ? UNDEFINED
                               : mix_of((unsigned)old, (unsigned)input, term));
    }
    return values;
}

static cell *equal_values(size_t count, uint8_t value)
{
    cell *values = undefined_cells(count);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    return values;
}

/* A copy is a batch of one, which knows what a repeated index leaves. */
static void apply(const deed *next, uint8_t salt)
{
    switch (next->order->verb) {
    case VERB_MIX:
        scatter(cells_of(next->target), &next->to, mixed_values(next, salt), NULL);
        break;
    case VERB_FILL:
        scatter(cells_of(next->target), &next->to, equal_values(next->to.count, salt), NULL);
        break;
    case VERB_COPY:
        batch_apply(&(batch){1, {{next->target, next->source, next->to, .from = next->from}}});
        break;
    case VERB_RUN_PLAN:
        batch_apply(&next->work);
        break;
    case VERB_SWAP:
        swap_storages(next->target, next->source);
        break;
    case VERB_SELECT:
        move_records(next->target, next->order->size, next->to.at, next->to.count);
        break;
    default:
        break;
    }
}

static void journal_deed(const deed *next)
{
    static const char *const names[] = {"mix",  "fill",   "copy",      "run plan", "prefetch",
                                        "swap", "select", "temporary", "resize"};
    const order *told = next->order;
    journal("  %s, operand %u %s, operand %u %s, side %d, intent %d", names[told->verb],
            told->target, next->to.text, told->source, next->from.text, (int)told->side,
            (int)told->intent);
}

/* A run may also fail as a whole once its work is queued, as a release may. */
static void judge(const deed *deeds, const body_arguments *arguments, cm_stream stream,
                  cm_status status, bool met_fault)
{
    const bool body_failed = status != CM_OK && body_trace.status != CM_OK;
    for (size_t i = 0; i < arguments->count; i++) {
        const deed *next = &deeds[i];
        const bool fails = body_failed && i == body_trace.finished;
        journal_deed(next);
        expect(next, stream);
        if (part_end(fails ? status : CM_OK, met_fault, __FILE__, __LINE__)) {
            apply(next, (uint8_t)(arguments->salt + i));
            continue;
        }
        if (body_trace.has_begun)
            forget(cells_of(next->target), &next->to);
        return;
    }
    part_end(status, met_fault, __FILE__, __LINE__);
    const deed *last = &deeds[arguments->count - 1];
    if (status == CM_OK && last->order->verb == VERB_PREFETCH && last->order->target != TEMPORARY)
        require(is_current(last->target, &last->to, last->order->side), "stale bytes are left");
}

/* Undefined bytes would spread, and hide what the body does. */
static bool define(handle *buffer)
{
    const shape all = range_shape(0, size_of(buffer));
    size_t defined = 0;
    while (defined < all.count && cells_of(buffer)[defined] != UNDEFINED)
        defined++;
    if (defined == all.count)
        return true;
    if (has_open_access(storage_of(buffer), EITHER_SIDE) || (!world.plan.checking && one_in(4)))
        return false;
    const cell *values = random_cells(all.count);
    uint8_t *bytes = temporary(all.count);
    probe_now(bytes, all.count, NULL, values);
    journal("define b%u", buffer->id);
    must(cm_buffer_write(buffer->buffer, cm_all(), bytes, stream_for(buffer)));
    scatter(cells_of(buffer), &all, values, NULL);
    return true;
}

static void vary(kept_step *kept)
{
    if (one_in(10))
        kept->salt ^= 0x55;
    if (kept->text.count > 0 && one_in(4)) {
        line *changed = &kept->text.lines[below(kept->text.count)];
        list_rotate(one_in(2) ? &changed->to : &changed->from);
    }
}

/* If that is the caller's, only a recording shows the mistake. */
static bool names_a_stream(const script *text)
{
    for (size_t i = 0; i < text->count; i++)
        if (text->lines[i].on_other_stream)
            return true;
    return false;
}

static void run_once(kept_step *kept)
{
    scratch_next_step();
    vary(kept);
    deed *deeds = temporary(MAX_ORDERS * sizeof *deeds);
    body_arguments arguments = {.salt = kept->salt};
    if (!bind(&kept->text, deeds, &arguments)) {
        script_pick(&kept->text);
        arguments = (body_arguments){.salt = kept->salt};
        if (!bind(&kept->text, deeds, &arguments))
            return;
    }
    const cast players = cast_of(&kept->text);
    for (size_t i = 0; i < OPERANDS; i++)
        if (!define(players.operands[i]) && world.plan.checking)
            return;
    cm_stream stream = stream_for(players.operands[0]);
    journal("run t%td on b%u b%u b%u, s%d", kept - steps, players.operands[0]->id,
            players.operands[1]->id, players.operands[2]->id, stream_number(stream));
    body_trace = (struct body_trace){0};
    call_begin();
    const cm_status status = cm_step_run(kept->step, &arguments, sizeof arguments, stream);
    const bool met_fault = compound_end(status);
    journal("  the body was called %zu times", body_trace.calls);
    require(status != CM_OK || met_fault || body_trace.failures == 0 || names_a_stream(&kept->text),
            "a call failed only for being recorded: %s", cm_last_error());
    model_replays += body_trace.calls == 0;
    judge(deeds, &arguments, stream, status, met_fault);
}

static void end_step(kept_step *kept)
{
    if (!kept->step)
        return;
    journal("destroy t%td", kept - steps);
    CALL((cm_step_destroy(kept->step), CM_OK));
    kept->step = NULL;
    script_clear(&kept->text);
}

/* Three runs watch, record and replay. */
void act_make_step(void)
{
    kept_step *kept = &steps[below(STEPS)];
    const cm_step_options options = {"model", one_in(2) ? CM_STEP_CONCURRENT : 0, {0}};
    end_step(kept);
    journal("make t%td, flags %d", kept - steps, (int)options.flags);
    if (!CALL(cm_step_create(body, &options, &kept->step))) {
        require(!kept->step, "a failed call wrote its output");
        return;
    }
    for (int i = 0; i < 3; i++)
        run_once(kept);
}

void act_run_step(void)
{
    const size_t first = below(STEPS);
    kept_step *kept = &steps[steps[first].step ? first : (first + 1) % STEPS];
    for (size_t runs = one_in(4) ? 3 : 1; kept->step && runs > 0; runs--)
        run_once(kept);
}

void act_end_step(void)
{
    end_step(&steps[below(STEPS)]);
}

void steps_finish(void)
{
    foreach (kept, steps)
        end_step(kept);
}
