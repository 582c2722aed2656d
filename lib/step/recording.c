#include "step/recording.h"

#include "base/totals.h"
#include "coherence/claims.h"
#include "memory/scratch.h"

#include <stdlib.h>

static bool is_same(const cm_claim *a, const cm_claim *b)
{
    return a->boxes == b->boxes && cm_grid_equal(&a->bytes, &b->bytes);
}

/* Whether an earlier claim can stand for `next` too. A download between them keeps them apart. */
static bool merge(cm_recording *recording, size_t role, const cm_claim *next)
{
    for (size_t i = recording->claims.count; i-- > 0;) {
        cm_claim *earlier = &recording->claims.items[i].claim;
        if (recording->claims.items[i].role != role)
            continue;
        if (earlier->side == CM_HOST)
            return false;
        if (earlier->outcome != CM_STAYS && !earlier->boxes && earlier->bytes.rows == 1 &&
            cm_grid_covers(&earlier->bytes, &next->bytes))
            return true;
        if (is_same(earlier, next)) {
            earlier->writes |= next->writes;
            earlier->outcome = next->outcome != CM_STAYS ? next->outcome : earlier->outcome;
            return true;
        }
    }
    return false;
}

static void append(cm_recording *recording, size_t role, cm_claim claim)
{
    if (claim.side == CM_DEVICE && merge(recording, role, &claim))
        return;
    cm_boxes_hold(claim.boxes);
    recording->claims.items[recording->claims.count++] = (cm_noted_claim){role, claim};
}

/* A graph reads everything on the device. So a download reads there, and writes the shadow. */
bool cm_recording_note(cm_recording *recording, size_t role, const cm_claim *claim)
{
    if (!CM_RESERVE(recording->claims, 2))
        return false;
    cm_claim noted = {.bytes = claim->bytes,
                      .bounds = claim->bounds,
                      .boxes = claim->boxes,
                      .side = CM_DEVICE,
                      .outcome = claim->outcome,
                      .writes = claim->writes,
                      .fetches = claim->fetches || !claim->writes};
    append(recording, role, noted);
    if (claim->side == CM_HOST && !cm_is_single_copy(claim->storage)) {
        recording->downloads = true;
        append(recording, role,
               (cm_claim){.bytes = claim->bytes,
                          .bounds = claim->bounds,
                          .side = CM_HOST,
                          .outcome = CM_BECOMES_FETCHED,
                          .writes = true});
    }
    return true;
}

static cm_storage *storage_at(const void *roles, size_t i)
{
    const cm_role *role = &((const cm_role *)roles)[i];
    return role->storage ? role->buffer->storage : NULL;
}

static cm_status require_cast(const cm_cast *cast)
{
    CM_EACH (role, cast->roles)
        if (role->storage && (!cm_role_fits(role) || (role->swaps_sizes && role->buffer->views)))
            return CM_ERROR_BUSY;
    return CM_OK;
}

/* Gives the number of claims on bytes. Those for swaps follow them. */
static cm_status admit(const cm_recording *recording, cm_claims *set, size_t *count)
{
    const cm_role *roles = recording->cast.roles.items;
    CM_EACH (noted, recording->claims) {
        const cm_role *role = &roles[noted->role];
        if (!role->storage || role->has_no_memory)
            continue;
        role->storage->provisional = false; /* the graph needs this very block */
        cm_claim *claim = cm_claims_next(set);
        *claim = noted->claim;
        claim->storage = role->storage;
        claim->exclusive = recording->open_on;
        CM_TRY(cm_claims_admit(set, claim));
        if (recording->open_on && !(set->needs & CM_NEEDS_TURN))
            CM_TRY(cm_opens_allow_but_for(claim->storage, claim->side, &claim->bytes, claim->boxes,
                                          claim->writes, recording->open_on));
    }
    *count = set->count;
    CM_EACH (role, recording->cast.roles)
        if (role->storage && role->swaps) {
            cm_claim *claim = cm_claims_next(set);
            *claim =
                (cm_claim){.storage = role->storage, .side = CM_EITHER_SIDE, .exclusive = true};
            CM_TRY(cm_claims_admit(set, claim));
        }
    if (recording->downloads)
        cm_claims_paint_every_write(set);
    return CM_OK;
}

static cm_status touch(cm_block *block, bool writes, const cm_queue *queue, cm_stamp *stamp)
{
    return stamp ? cm_uses_add(&block->uses, &cm_all_bytes, writes, stamp)
                 : cm_uses_order(&block->uses, &cm_all_bytes, writes, queue);
}

/* Orders the blocks that are no buffer's sides, or with `stamp` records their use. */
static cm_status touch_blocks(const cm_recording *recording, const cm_queue *queue, cm_stamp *stamp)
{
    cm_status status = CM_OK;
    CM_EACH (block, recording->temporaries)
        status = cm_first_failure(status, touch(*block, true, queue, stamp));
    CM_EACH (block, recording->tables)
        status = cm_first_failure(status, touch(*block, false, queue, stamp));
    CM_EACH (role, recording->cast.roles)
        if (role->counts_skips)
            status = cm_first_failure(status, touch(role->buffer->skipped, false, queue, stamp));
    return status;
}

static cm_status record(const cm_recording *recording, cm_claims *set, size_t count)
{
    size_t all = set->count;
    cm_stamp stamp;
    cm_status status = cm_stamp_begin(&stamp, set->queue);
    set->count = count;
    status = cm_first_failure(status, cm_claims_stamp(set, &stamp));
    set->count = all;
    status = cm_first_failure(status, touch_blocks(recording, set->queue, &stamp));
    cm_stamp_end(&stamp);
    return status;
}

static void settle_roles(const cm_recording *recording)
{
    const cm_role *roles = recording->cast.roles.items;
    CM_EACH (role, recording->cast.roles) {
        if (role->storage && role->swaps)
            cm_attach(role->buffer, roles[role->successor].storage);
        cm_traffic_repeat(role->storage ? &role->buffer->traffic : NULL, role->traffic);
    }
}

static cm_status attempt(cm_recording *recording, cm_claims *set, bool *launched)
{
    size_t count;
    CM_TRY(require_cast(&recording->cast));
    CM_TRY(admit(recording, set, &count));
    CM_TRY(cm_claims_reserve(set));
    CM_TRY(cm_claims_order(set));
    CM_TRY(cm_claims_fetch(set));
    CM_TRY(touch_blocks(recording, set->queue, NULL));
    CM_TRY(cm_launched(CM_PAUSED(cm_backend->launch_graph(set->queue, recording->graph))));
    *launched = true;
    cm_status status = record(recording, set, count);
    cm_claims_paint(set);
    settle_roles(recording);
    return status;
}

cm_status cm_recording_play(cm_recording *recording, const cm_queue *queue, bool *launched)
{
    size_t roles = recording->cast.roles.count, claims = recording->claims.count + roles;
    *launched = false;
    if (!recording->room && !(recording->room = cm_reallocate(
                                  NULL, (claims + 1) * (sizeof(cm_claim) + sizeof(void *)))))
        return CM_ERROR_HOST_MEMORY;
    cm_claim *items = recording->room;
    cm_claims set;
    cm_claims_init(&set, items, (void *)(items + claims));
    cm_status status;
    do {
        cm_claims_lock(&set, storage_at, recording->cast.roles.items, roles);
        set.queue = queue;
        status = attempt(recording, &set, launched);
    } while (cm_claims_end(&set, &status));
    return status;
}

void cm_recording_free(cm_recording *recording)
{
    if (recording->graph)
        cm_backend->destroy_graph(recording->graph);
    cm_cast_free(&recording->cast);
    CM_EACH (noted, recording->claims)
        cm_boxes_drop(noted->claim.boxes);
    CM_EACH (block, recording->tables)
        cm_scratch_give(*block);
    free(recording->claims.items);
    free(recording->temporaries.items);
    free(recording->tables.items);
    free(recording->room);
    *recording = (cm_recording){0};
}
