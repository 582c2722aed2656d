/* What becomes of wrapped memory when its buffer ends. */
#include "world.h"

static cm_side wrapped_side(const storage *memory)
{
    return memory->wrapped.kind == CM_MEMORY_DEVICE ? CM_DEVICE : CM_HOST;
}

static bool has_handle(const storage *memory)
{
    int accesses = 0;
    foreach (open, world.held)
        accesses += open->storage == memory;
    return memory->users > accesses;
}

/* A host release cannot bring wrapped memory up to date. Among other releases, which may, the
 * outcome depends on their order. */
void expect_release(const held *open, bool alone)
{
    storage *memory = open->storage;
    if (!memory->wrapped.memory || open->use.side != CM_HOST || has_handle(memory) ||
        (alone && has_open_access(memory, CM_DEVICE)))
        return;
    const bool is_in_the_way =
        wrapped_side(memory) == CM_DEVICE ? writes(open->use.intent) : open->frozen != NULL;
    for (size_t at = open->begin; is_in_the_way && at < open->end; at++) {
        const int now = memory->cells[at];
        const int seen = open->frozen ? open->frozen[at - open->begin] : 0;
        const bool differs = now != UNDEFINED && seen != UNDEFINED && (uint8_t)now != (uint8_t)seen;
        memory->wrapped.is_stale |= alone && (!open->frozen || differs);
        memory->wrapped.may_be_stale = true;
        memory->cells[at] = UNDEFINED;
    }
    const bool ends = memory->users == 1;
    if (memory->wrapped.may_be_stale && (ends || !alone))
        may_refuse(CM_ERROR_INVALID);
    if (memory->wrapped.is_stale && ends)
        must_refuse(CM_ERROR_INVALID);
    memory->wrapped.frees_later = ends || !alone;
}

static void await_free(const storage *memory)
{
    if (memory->wrapped.frees < memory->wrapped.adopted && memory->wrapped.frees_later) {
        cm_buffer *next = NULL;
        must(cm_buffer_create(0, NULL, &next));
        cm_buffer_decref(next);
    }
    if (memory->wrapped.frees < memory->wrapped.adopted && cm_sim_failed()) {
        graphs_end();
        must(cm_trim()); /* a failed wait holds the memory back */
    }
    require(memory->wrapped.frees == memory->wrapped.adopted, "on_free ran %d times",
            memory->wrapped.frees);
}

/* The memory has the buffer's last contents. It is the caller's again, so work that still uses it
 * finds wrong bytes. */
void take_back(const storage *memory)
{
    await_free(memory);
    const use where = {wrapped_side(memory), .stream = pick_stream(memory->device)};
    cell *expected = undefined_cells(memory->wrapped.size);
    if (!calls_met_fault())
        memcpy(expected, memory->cells, memory->size * sizeof(cell));
    journal("take the wrapped memory back");
    probe_side(where, memory->wrapped.memory, memory->wrapped.size, expected,
               random_cells(memory->wrapped.size));
    if (where.side == CM_DEVICE)
        must(cm_stream_synchronize(where.stream));
    scratch_give_back(memory->wrapped.kind, memory->wrapped.memory);
}
