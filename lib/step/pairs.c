#include "step/pairs.h"

#include "step/stand_ins.h"
#include "storage/life.h"
#include "storage/locks.h"

#include <stdlib.h>
#include <string.h>

static cm_storage *storage_of(const cm_access *access)
{
    return (cm_storage *)(uintptr_t)access->private_[0];
}

/* Without a use, since no work of it has been queued anywhere yet. */
static void close_open(const cm_access *access)
{
    cm_storage *storage = storage_of(access);
    if (!storage)
        return;
    cm_mutex_lock(&storage->lock);
    cm_open *open = cm_opens_redeem(storage, access->private_[1]);
    if (open)
        cm_opens_remove(storage, open);
    bool is_over = cm_storage_is_over(storage);
    cm_unlock(storage);
    if (is_over)
        cm_storage_end(storage);
}

void cm_pairs_end(cm_pairs *pairs, cm_pair *ended)
{
    cm_saved_free(&ended->saved);
    close_open(&ended->own);
    close_open(&ended->real);
    *ended = pairs->open.items[--pairs->open.count];
}

cm_claim cm_pair_claim(const cm_pair *pair, const cm_request *request)
{
    const cm_access *own = &pair->own;
    const cm_open *open = cm_opens_at(storage_of(own), own->private_[1]);
    bool writes = cm_intent_writes(open->intent),
         is_dense = open->bytes.rows == 1 && request->region.kind != CM_REGION_INDEXED;
    return (cm_claim){.storage = storage_of(own),
                      .bytes = open->bytes,
                      .bounds = cm_grid_bounds(&open->bytes),
                      .side = CM_DEVICE,
                      .intent = open->intent,
                      .outcome = writes ? CM_BECOMES_NEWER : CM_STAYS,
                      .writes = writes,
                      .fetches = open->intent != CM_OVERWRITE || !is_dense};
}

/* Whether it conflicts with another thread's shows when the graph is claimed. */
static bool open_real(const cm_pairs *pairs, cm_pair *opened, const cm_claim *claim)
{
    const cm_double *memory = cm_double_of(cm_side_block(claim->storage, CM_DEVICE));
    const cm_role *role = &pairs->cast->roles.items[memory->role];
    bool is_the_steps = memory->real;
    cm_storage *real = cm_lock(role->buffer);
    cm_open *open = real == role->storage ? cm_opens_add(real, claim->bounds, claim->intent) : NULL;
    if (open) {
        open->bytes = claim->bytes;
        open->side = CM_DEVICE;
        open->queue = *pairs->unrecorded;
        opened->real =
            (cm_access){opened->own.data, opened->own.size, {(uintptr_t)real, open->ticket}};
    }
    bool is_in_place = is_the_steps || cm_role_fits(role);
    cm_unlock(real);
    opened->writes = claim->writes && claim->bytes.width > 0;
    return open && is_in_place &&
           (!opened->writes || !pairs->guarded.id || is_the_steps ||
            cm_save(real, claim->bounds, &pairs->guarded, pairs->must_save, &opened->saved) ==
                CM_OK);
}

bool cm_pairs_open(cm_pairs *pairs, const cm_request *requests, const cm_access *own, size_t count)
{
    size_t first = pairs->open.count, nodes = 0;
    bool has_all = cm_backend->count_nodes(pairs->recorded, &nodes) == CM_OK;
    for (size_t i = 0; i < count; i++) {
        cm_pair *opened = &pairs->open.items[pairs->open.count++];
        *opened = (cm_pair){.own = own[i], .nodes = nodes};
        cm_claim claim = cm_pair_claim(opened, &requests[i]);
        has_all = has_all && open_real(pairs, opened, &claim);
    }
    while (!has_all && pairs->open.count > first)
        cm_pairs_end(pairs, &pairs->open.items[pairs->open.count - 1]);
    return has_all;
}

cm_pair *cm_pairs_find(const cm_pairs *pairs, const cm_access *real)
{
    for (size_t i = pairs->open.count; i-- > 0;)
        if (memcmp(pairs->open.items[i].real.private_, real->private_, sizeof real->private_) == 0)
            return &pairs->open.items[i];
    return NULL;
}

void cm_pairs_free(cm_pairs *pairs)
{
    CM_EACH (left, pairs->open) {
        cm_saved_free(&left->saved);
        close_open(&left->own);
    }
    free(pairs->open.items);
}
