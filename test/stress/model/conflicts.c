/* The rules of access.h: when a call must, or may, be CM_ERROR_BUSY. */
#include "world.h"

static bool bounds_overlap(const held *open, handle *buffer, const shape *where)
{
    return open->storage == storage_of(buffer) && where->count > 0 &&
           open->begin < buffer->offset + where->end && buffer->offset + where->begin < open->end;
}

static bool intersects(const held *open, const handle *buffer, const shape *where)
{
    for (size_t i = 0; i < where->count; i++) {
        const size_t at = buffer->offset + where->at[i];
        if (where->at[i] != SKIPPED && at >= open->begin && at < open->end &&
            open->own[at - open->begin])
            return true;
    }
    return false;
}

static bool may_share(use open, use how)
{
    if (!writes(open.intent) && !writes(how.intent))
        return true;
    return how.is_access && open.side == how.side && open.stream == how.stream &&
           open.intent != CM_OVERWRITE;
}

static void judge_under_snapshot(const held *open, const handle *buffer, const shape *where,
                                 use how)
{
    if (how.side == CM_HOST && writes(how.intent) && intersects(open, buffer, where))
        must_refuse(CM_ERROR_BUSY);
    else if (how.side != CM_DEVICE)
        may_refuse(CM_ERROR_BUSY);
}

static void judge(const held *open, const handle *buffer, const shape *where, use how)
{
    const bool across_sides = how.side == other_side(open->use.side);
    const bool bounds_exact = !open->indexed && where->region.kind != CM_REGION_INDEXED;
    if (intersects(open, buffer, where) || (across_sides && bounds_exact))
        must_refuse(CM_ERROR_BUSY);
    else if (how.side != open->use.side || !open->of_array || !where->of_array)
        may_refuse(CM_ERROR_BUSY);
}

void touches(handle *buffer, const shape *where, use how)
{
    if (how.intent == CM_OVERWRITE)
        may_lose(buffer, where);
    if (writes(how.intent) && where->count > 0 && storage_of(buffer)->shares_memory)
        must_refuse(CM_ERROR_INVALID);
    else if (writes(how.intent) && storage_of(buffer)->shares_memory)
        may_refuse(CM_ERROR_INVALID);
    for (size_t i = 0; i < COUNT_OF(world.held); i++) {
        const held *open = &world.held[i];
        if (!bounds_overlap(open, buffer, where))
            continue;
        if (open->frozen)
            judge_under_snapshot(open, buffer, where, how);
        else if (!may_share(open->use, how))
            judge(open, buffer, where, how);
    }
}

bool near_open_access(handle *buffer, const shape *where)
{
    for (size_t i = 0; i < COUNT_OF(world.held); i++)
        if (bounds_overlap(&world.held[i], buffer, where))
            return true;
    return false;
}

bool has_open_access(const storage *memory, cm_side side)
{
    for (size_t i = 0; i < COUNT_OF(world.held); i++)
        if (world.held[i].storage == memory && other_side(world.held[i].use.side) != side)
            return true;
    return false;
}
