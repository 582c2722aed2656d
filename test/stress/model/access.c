/* Acquire and release. */
#include "world.h"

#include <stdlib.h>
#include <string.h>

static const char *const intent_names[] = {[CM_READ] = "READ",
                                           [CM_OVERWRITE] = "OVERWRITE",
                                           [CM_READ_WRITE] = "READ_WRITE",
                                           [CM_SNAPSHOT] = "SNAPSHOT"};

static use pick_use(handle *buffer, cm_side side)
{
    const cm_intent intents[] = {CM_READ, CM_READ, CM_READ_WRITE, CM_OVERWRITE, CM_SNAPSHOT};
    const cm_intent intent = intents[below(COUNT_OF(intents) - (side == CM_DEVICE))];
    return (use){side, intent, side == CM_DEVICE ? stream_for(buffer) : NULL, true};
}

static shape pick_shape_for(handle *buffer, use how)
{
    const size_t count = pick_count(size_of(buffer));
    return how.side == CM_HOST ? pick_range(size_of(buffer), count)
                               : pick_shape_in(buffer, count, writes(how.intent));
}

/* Says what the acquire may return, and enters the access as if it were open. */
static void expect_open(held *open, handle *buffer, const shape *where, use how)
{
    journal("acquire a%td: b%u %s %s on the %s, s%d", open - world.held, buffer->id, where->text,
            intent_names[how.intent], side_name(how.side), stream_number(how.stream));
    touches(buffer, where, how);
    if (how.side == CM_HOST)
        may_report(buffer, where);
    if (!reaches(how.stream, storage_of(buffer)))
        must_refuse(CM_ERROR_INVALID);
    const size_t span = where->end - where->begin;
    *open = (held){storage_of(buffer),
                   .use = how,
                   .begin = buffer->offset + where->begin,
                   .end = buffer->offset + where->end,
                   .own = calloc(span + 1, sizeof(bool)),
                   .of_array = where->of_array,
                   .indexed = where->region.kind == CM_REGION_INDEXED};
    require(open->own, "out of memory");
    open->storage->users++;
    for (size_t i = 0; i < where->count; i++)
        if (where->at[i] != SKIPPED)
            open->own[where->at[i] - where->begin] = true;
}

void access_forget(held *open)
{
    storage_drop(open->storage);
    free(open->own);
    free(open->frozen);
    free(open->old);
    *open = (held){0};
}

static void verify_state(handle *buffer, const shape *where, use how)
{
    if (where->count == 0 || where->region.kind == CM_REGION_INDEXED)
        return;
    require(is_current(buffer, where, how.side), "the acquired bytes are stale");
    cm_state newer = how.side == CM_HOST ? CM_STATE_HOST_NEWER : CM_STATE_DEVICE_NEWER;
    if (is_single_copy(storage_of(buffer)))
        newer = CM_STATE_SYNCED;
    require(!writes(how.intent) || state_of(buffer->buffer, bounds_of(where)) == newer,
            "the written bytes are not newer");
}

static void see_device_side(storage *memory, uint8_t *address)
{
    require(!memory->address || memory->address == address, "a stable side has moved");
    if (memory->max_size)
        memory->address = address;
    graphs_see(memory, address);
}

static cell *copy_of_cells(const held *open)
{
    const size_t span = open->end - open->begin;
    cell *copy = calloc(span + 1, sizeof *copy);
    require(copy, "out of memory");
    return memcpy(copy, open->storage->cells + open->begin, span * sizeof *copy);
}

static void opened(held *open, handle *buffer, const shape *where)
{
    const size_t span = open->end - open->begin;
    require(open->access.size == span, "the access has %zu bytes, not %zu", open->access.size,
            span);
    verify_state(buffer, where, open->use);
    if (open->use.side == CM_DEVICE && span > 0)
        see_device_side(open->storage, (uint8_t *)open->access.data - open->begin);
    if (open->use.intent == CM_OVERWRITE) {
        open->old = copy_of_cells(open);
        forget(cells_of(buffer), where);
    }
    if (open->use.intent == CM_SNAPSHOT && !is_single_copy(open->storage))
        open->frozen = copy_of_cells(open);
}

/* A snapshot that began under an open host write sees that write. */
static void thaw_snapshots(const held *writer)
{
    for (held *open = world.held; open < world.held + COUNT_OF(world.held); open++)
        for (size_t at = open->begin; open->frozen && at < open->end; at++)
            if (open->storage == writer->storage && at >= writer->begin && at < writer->end)
                open->frozen[at - open->begin] = UNDEFINED;
}

/* Does all that the intent allows: compares the bytes, and writes all or some. */
void access_exercise(held *open)
{
    require(open->storage->wrapped.frees == 0, "on_free ran under an open access");
    open->is_used = true;
    const size_t span = open->end - open->begin;
    cell *cells = open->frozen ? open->frozen : open->storage->cells + open->begin;
    cell *expected = undefined_cells(span);
    cell *written = writes(open->use.intent) ? random_cells(span) : NULL;
    const size_t kept = one_in(4) ? below(span) : 0;
    for (size_t i = 0; i < span; i++) {
        if (open->own[i])
            expected[i] = cells[i];
        if (written && open->own[i] && i >= kept)
            cells[i] = written[i];
        else if (written)
            written[i] = UNDEFINED;
    }
    if (written && open->use.side == CM_HOST)
        thaw_snapshots(open);
    probe_side(open->use, open->access.data, span, expected, written);
}

bool access_open(held *open, handle *buffer, const shape *where, use how)
{
    if (!writes(how.intent) && !may_read(cells_of(buffer), where))
        return false;
    expect_open(open, buffer, where, how);
    const bool acquired = CALL(
        acquire_on(buffer->buffer, how.side, where->region, how.intent, how.stream, &open->access));
    if (acquired)
        opened(open, buffer, where);
    else
        access_forget(open);
    return acquired;
}

void access_close(held *open)
{
    journal("release a%td", open - world.held);
    access_exercise(open);
    expect_release(open, true);
    CALL(cm_release(&open->access));
    require(!open->access.data && !open->access.size, "a release left the access open");
    access_forget(open);
}

void access_once(handle *buffer, const shape *where, use how)
{
    if (access_open(&world.held[MAX_HELD], buffer, where, how))
        access_close(&world.held[MAX_HELD]);
}

void compare_all_of(handle *buffer)
{
    const shape all = range_shape(0, size_of(buffer));
    if (storage_of(buffer)->failures.most > 0) {
        journal("wait b%u", buffer->id);
        may_report(buffer, &all);
        CALL(cm_buffer_wait(buffer->buffer, cm_all()));
    }
    const cm_side first = pick_side();
    const cm_side sides[] = {first, other_side(first)};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        access_once(
            buffer, &all,
            (use){sides[i], CM_READ, sides[i] == CM_HOST ? NULL : stream_for(buffer), true});
}

static void access_at_random(cm_side side)
{
    handle *buffer = pick_handle();
    const use how = pick_use(buffer, side);
    const shape where = pick_shape_for(buffer, how);
    access_once(buffer, &where, how);
}

void act_host_access(void)
{
    access_at_random(CM_HOST);
}

void act_device_access(void)
{
    access_at_random(CM_DEVICE);
}

void act_hold(void)
{
    held *open = &world.held[below(MAX_HELD)];
    handle *buffer = pick_handle();
    const use how = pick_use(buffer, pick_side());
    const shape where = pick_shape_for(buffer, how);
    if (!open->storage && where.count > 0 && access_open(open, buffer, &where, how) && one_in(2))
        access_exercise(open);
}

/* NULL if none is open. */
held *pick_held(void)
{
    const size_t first = below(MAX_HELD);
    for (size_t i = 0; i < MAX_HELD; i++)
        if (world.held[(first + i) % MAX_HELD].storage)
            return &world.held[(first + i) % MAX_HELD];
    return NULL;
}

static void release_together(held *entries, size_t count)
{
    cm_access accesses[MAX_HELD + MAX_BATCH];
    journal("release_all a%td to a%td", entries - world.held, entries + count - 1 - world.held);
    for (size_t i = 0; i < count; i++) {
        if (entries[i].storage)
            access_exercise(&entries[i]);
        accesses[i] = entries[i].access;
    }
    for (size_t i = 0; i < count; i++)
        if (entries[i].storage)
            expect_release(&entries[i], false);
    CALL(cm_release_all(accesses, count));
    for (size_t i = 0; i < count; i++)
        if (entries[i].storage)
            access_forget(&entries[i]);
}

void accesses_lose_shadow(const storage *memory)
{
    foreach (open, world.held)
        open->lost_shadow |= open->storage == memory;
}

/* Bytes that an earlier access on the stream has written since keep those values. */
static void restore(const held *open)
{
    cell *cells = open->storage->cells + open->begin;
    for (size_t i = 0; open->old && i < open->end - open->begin; i++)
        if (open->own[i] && cells[i] == UNDEFINED)
            cells[i] = open->old[i];
}

static bool cancel_together(held *entries, size_t count)
{
    cm_access accesses[MAX_BATCH];
    journal("cancel_all a%td to a%td", entries - world.held, entries + count - 1 - world.held);
    for (size_t i = 0; i < count; i++) {
        accesses[i] = entries[i].access;
        if (entries[i].old && entries[i].lost_shadow)
            may_refuse(CM_ERROR_INVALID);
    }
    may_change_state();
    cm_status status;
    const bool done = CALL(status = cm_cancel_all(accesses, count));
    for (size_t i = 0; i < count; i++) {
        require(!accesses[i].data && !accesses[i].size, "a cancelled access is still open");
        if (status != CM_ERROR_INVALID)
            restore(&entries[i]);
        access_forget(&entries[i]);
    }
    return done;
}

void act_cancel(void)
{
    handle *buffer = pick_handle();
    const use how = {CM_DEVICE, CM_OVERWRITE, stream_for(buffer), true};
    const shape where = pick_shape_for(buffer, how);
    const cm_state before = state_of(buffer->buffer, bounds_of(&where));
    held *open = &world.held[MAX_HELD];
    if (!access_open(open, buffer, &where, how) || !cancel_together(open, 1))
        return;
    require(where.sparse || world.plan.budgeted || is_exposed(storage_of(buffer)) ||
                state_of(buffer->buffer, bounds_of(&where)) == before,
            "a cancelled overwrite changed the state");
}

void act_release(void)
{
    held *open = pick_held();
    if (open && one_in(4))
        release_together(world.held, MAX_HELD);
    else if (open && open->use.side == CM_DEVICE && !open->is_used && one_in(2))
        cancel_together(open, 1);
    else if (open)
        access_close(open);
}

void act_acquire_all(void)
{
    held *entries = &world.held[MAX_HELD];
    handle *buffers[MAX_BATCH];
    shape shapes[MAX_BATCH];
    cm_request requests[MAX_BATCH];
    handle *leader = pick_handle();
    const int device = storage_of(leader)->device;
    cm_stream stream = stream_for(leader);
    size_t count = 0;
    for (size_t tries = 1 + below(MAX_BATCH); tries > 0; tries--) {
        handle *buffer = buffers[count] = pick_handle();
        use how = pick_use(buffer, CM_DEVICE);
        how.stream = stream;
        const size_t size = size_of(buffer);
        shapes[count] = pick_shape(size, pick_count(size), writes(how.intent), NO_DEVICE);
        shapes[count].of_array = shapes[count].of_array && !buffer->parent;
        if (storage_of(buffer)->device != device || shapes[count].count == 0 ||
            !(writes(how.intent) || may_read(cells_of(buffer), &shapes[count])))
            continue;
        expect_open(&entries[count], buffer, &shapes[count], how);
        requests[count] = (cm_request){buffer->buffer, how.intent, shapes[count].region};
        count++;
    }
    cm_access accesses[MAX_BATCH];
    const bool acquired = CALL(cm_acquire_all(requests, count, stream, accesses));
    for (size_t i = 0; i < count; i++) {
        if (acquired) {
            entries[i].access = accesses[i];
            opened(&entries[i], buffers[i], &shapes[i]);
        } else {
            access_forget(&entries[i]);
        }
    }
    if (acquired && one_in(5))
        cancel_together(entries, count);
    else if (acquired)
        release_together(entries, count);
}

/* Visits up to `most` pieces of one buffer that do not touch, in a scattered order. */
static void access_pieces(cm_side side, size_t most)
{
    handle *buffer = pick_handle();
    const size_t count = smaller(most, size_of(buffer) / 8);
    const size_t prime = 7919;
    const size_t stride = one_in(2) ? 1 : prime;
    for (size_t i = 0; i < count; i++) {
        const size_t pitch = size_of(buffer) / count;
        const shape piece =
            range_shape(i * stride % count * pitch, 1 + below(smaller(pitch - 1, 16)));
        access_once(buffer, &piece, pick_use(buffer, side));
    }
}

/* More queued uses than a side keeps apart. */
void act_many_uses(void)
{
    access_pieces(CM_DEVICE, 70 + below(130));
}

/* Enough ranges for a tree of several levels. */
void act_fragment(void)
{
    access_pieces(CM_HOST, one_in(2) ? 2000 : 100);
}
