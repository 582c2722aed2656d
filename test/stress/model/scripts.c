/* Random scripts for the body of a step. */
#include "script.h"

cast cast_of(const script *text)
{
    cast players = {0};
    for (size_t i = 0; i < OPERANDS; i++)
        for (size_t slot = text->slots[i]; !players.operands[i]; slot++)
            players.operands[i] = world.slots[slot % SLOTS];
    return players;
}

/* The model's picture of a temporary. It lasts for one step of the model. */
static handle *temporary_handle(const order *making)
{
    handle *made = temporary(sizeof *made);
    made->storage = temporary(sizeof *made->storage);
    *made->storage = (storage){undefined_cells(making->size), making->size, making->device,
                               .flags = CM_BUFFER_ON_DEVICE};
    return made;
}

void cast_follow(cast *players, const order *done)
{
    if (done->verb == VERB_MAKE_TEMPORARY)
        players->operands[TEMPORARY] = temporary_handle(done);
    if (done->verb != VERB_SWAP)
        return;
    handle **pair = players->swapped[players->swaps++];
    pair[0] = players->operands[done->target];
    pair[1] = players->operands[done->source];
    swap_storages(pair[0], pair[1]);
}

void cast_unswap(cast *players)
{
    while (players->swaps > 0) {
        handle **pair = players->swapped[--players->swaps];
        swap_storages(pair[0], pair[1]);
    }
}

static uint32_t pick_operand(const cast *players)
{
    return players->operands[TEMPORARY] && one_in(3) ? TEMPORARY : (uint32_t)below(OPERANDS);
}

static shape keep(const shape *where)
{
    list_take(where);
    return shape_keep(where);
}

static shape pick_box(handle *buffer, size_t count, bool written, bool allows_list)
{
    const int device = allows_list ? storage_of(buffer)->device : NO_DEVICE;
    for (;;) {
        const shape made = pick_shape(size_of(buffer), count, written, device);
        if (!made.region.indices)
            return keep(&made);
    }
}

static shape pick_kept_range(handle *buffer)
{
    const shape made = pick_range(size_of(buffer), 1 + pick_count(size_of(buffer) - 1));
    return keep(&made);
}

static void pick_mix(line *made, handle *target, handle *source, cm_side side)
{
    const size_t count = 1 + pick_count(size_of(target) - 1);
    made->order.side = side;
    made->order.intent = one_in(2) ? CM_READ_WRITE : CM_OVERWRITE;
    made->order.at_once = side == CM_DEVICE && one_in(2);
    made->order.microseconds = one_in(3) ? (uint32_t)below(200) : 0;
    made->to = side == CM_HOST ? pick_kept_range(target) : pick_box(target, count, true, false);
    made->from = pick_kept_range(source);
    if (storage_of(target) == storage_of(source))
        made->order.source = NO_OPERAND;
}

static bool pick_select(line *made, handle *column)
{
    made->order.size = pick_divisor(size_of(column), 24);
    const size_t count = size_of(column) / made->order.size;
    if (column->parent || count * sizeof(int32_t) > world.plan.max_size)
        return false;
    int64_t *records = pick_distinct(count, count);
    if (!world.plan.checking && one_in(4))
        spoil_some(records, count, count);
    shape list = list_shape(cm_indexed(NULL, sizeof(int32_t), count, 1), records, count, true);
    list_supply(&list, true, storage_of(column)->device);
    made->to = keep(&list);
    return true;
}

/* Something that no recording can hold. */
static bool pick_obstacle(line *made, handle *target, handle *source)
{
    const verb verbs[] = {VERB_MIX, VERB_FILL, VERB_FILL, VERB_RESIZE};
    made->order.verb = verbs[below(COUNT_OF(verbs))];
    if (made->order.verb == VERB_MIX) {
        pick_mix(made, target, source, CM_HOST);
    } else if (made->order.verb == VERB_FILL && one_in(2)) {
        made->to = pick_kept_range(target);
        made->on_other_stream = true;
    } else if (made->order.verb == VERB_FILL) {
        const size_t size = size_of(target);
        const shape listed = pick_indexed(size, 1 + pick_count(size - 1), 1, true, NO_DEVICE);
        made->to = keep(&listed);
    }
    return true;
}

static bool pick_line(line *made, const cast *players)
{
    const verb verbs[] = {VERB_MIX,      VERB_MIX,  VERB_MIX,    VERB_MIX,           VERB_FILL,
                          VERB_COPY,     VERB_COPY, VERB_COPY,   VERB_RUN_PLAN,      VERB_RUN_PLAN,
                          VERB_PREFETCH, VERB_SWAP, VERB_SELECT, VERB_MAKE_TEMPORARY};
    *made = (line){.order.verb = verbs[below(COUNT_OF(verbs))]};
    order *next = &made->order;
    handle *target = players->operands[next->target = pick_operand(players)];
    handle *source = players->operands[next->source = pick_operand(players)];
    const size_t room = smaller(size_of(target), size_of(source));
    if (room == 0)
        return false;
    if (one_in(24))
        return pick_obstacle(made, target, source);
    const size_t count = 1 + pick_count(room - 1);
    switch (next->verb) {
    case VERB_MIX:
        pick_mix(made, target, source, CM_DEVICE);
        return true;
    case VERB_COPY:
        made->from = pick_box(source, count, false, true);
        made->to = pick_box(target, count, true, true);
        return true;
    case VERB_FILL:
        made->to = pick_box(target, count, true, true);
        return true;
    case VERB_RUN_PLAN:
        made->plan = below(PLANS);
        return world.plans[made->plan].plan;
    case VERB_PREFETCH:
        next->side = pick_side();
        made->to = pick_kept_range(target);
        return true;
    case VERB_SWAP:
        return next->target != TEMPORARY && next->source != TEMPORARY && !target->parent &&
               !source->parent && (size_of(target) == size_of(source) || one_in(4));
    case VERB_SELECT:
        return pick_select(made, target);
    default:
        next->size = size_of(target);
        next->device = storage_of(target)->device;
        return true;
    }
}

/* Defines a new temporary's bytes. */
static line first_write(uint32_t source)
{
    const shape all = {.region = cm_all()};
    const order fill = {VERB_FILL, TEMPORARY, .source = source};
    const order mixing = {VERB_MIX, TEMPORARY, source, CM_DEVICE, .intent = CM_OVERWRITE};
    return (line){one_in(3) ? fill : mixing, all, .from = all};
}

void script_pick(script *text)
{
    script_clear(text);
    for (size_t i = 0; i < OPERANDS; i++)
        text->slots[i] = below(SLOTS);
    cast players = cast_of(text);
    for (size_t tries = 1 + below(MAX_ORDERS - 2); tries > 0; tries--) {
        line *made = &text->lines[text->count];
        if (text->count + 2 > MAX_ORDERS || !pick_line(made, &players))
            continue;
        text->count++;
        cast_follow(&players, &made->order);
        if (made->order.verb == VERB_MAKE_TEMPORARY)
            text->lines[text->count++] = first_write((uint32_t)below(OPERANDS));
    }
    cast_unswap(&players);
}

void script_clear(script *text)
{
    for (line *next = text->lines; next < text->lines + text->count; next++) {
        cm_buffer_decref(next->to.region.index_buffer);
        cm_buffer_decref(next->from.region.index_buffer);
        free(next->to.records);
        free(next->from.records);
    }
    text->count = 0;
}
