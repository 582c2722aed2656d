#include "step/stand_ins.h"

#include "memory/budget.h"
#include "memory/cache.h"
#include "memory/scratch.h"
#include "memory/withheld.h"
#include "storage/handles.h"
#include "storage/life.h"
#include "storage/locks.h"

#include <stdlib.h>

static cm_double *add_double(cm_stand_ins *stand_ins, const cm_block *model)
{
    cm_double *made = CM_RESERVE(stand_ins->doubles, 1) ? cm_reallocate(NULL, sizeof *made) : NULL;
    if (!made)
        return NULL;
    *made = (cm_double){.block = {.place = model->place,
                                  .size = model->size,
                                  .device = model->device,
                                  .kind = model->kind,
                                  .is_double = true},
                        .role = SIZE_MAX};
    if (cm_uses_init(&made->block.uses) != CM_OK) {
        free(made);
        return NULL;
    }
    return stand_ins->doubles.items[stand_ins->doubles.count++] = made;
}

static bool fits(const cm_block *block, cm_block_kind kind, int device, size_t size)
{
    return block->kind == kind && (kind != CM_BLOCK_DEVICE || block->device == device) &&
           block->size >= size && block->size <= cm_bins_largest(size);
}

static bool is_borrowed(const cm_recording *recording, const cm_block *block)
{
    CM_EACH (borrowed, recording->temporaries)
        if (*borrowed == block)
            return true;
    return false;
}

static cm_status borrow(cm_stand_ins *stand_ins, cm_block_kind kind, size_t size, cm_block **out)
{
    cm_recording *recording = stand_ins->recording;
    cm_blocks *shared = stand_ins->temporaries;
    int device = stand_ins->queue->device;
    if (!CM_RESERVE(recording->temporaries, 1) || !CM_RESERVE(*shared, 1))
        return CM_ERROR_HOST_MEMORY;
    *out = NULL;
    for (size_t i = 0; i < shared->count && !*out; i++)
        if (fits(shared->items[i], kind, device, size) && !is_borrowed(recording, shared->items[i]))
            *out = shared->items[i];
    if (!*out) {
        CM_TRY(cm_cache_take(kind, device, size, stand_ins->queue, out));
        shared->items[shared->count++] = *out;
    }
    recording->temporaries.items[recording->temporaries.count++] = *out;
    stand_ins->bytes_before_reuse -= cm_min(size, stand_ins->bytes_before_reuse);
    return (*out)->place.mapped ? CM_OK
                                : cm_fail(CM_ERROR_HOST_MEMORY, "cannot pin %zu bytes", size);
}

static cm_status take_table(cm_stand_ins *stand_ins, size_t size, cm_block **out)
{
    cm_recording *recording = stand_ins->recording;
    if (!CM_RESERVE(recording->tables, 1) || !(*out = cm_scratch_take(stand_ins->queue, size)))
        return CM_ERROR_HOST_MEMORY;
    recording->tables.items[recording->tables.count++] = *out;
    return CM_OK;
}

static bool reuse(cm_stand_ins *stand_ins, cm_block_kind kind, size_t size, cm_block **out)
{
    CM_EACH (used, stand_ins->doubles)
        if ((*used)->is_free && (*used)->block.kind == kind &&
            (*used)->rounded_size == cm_bins_round(size) && (*used)->block.size >= size) {
            (*used)->is_free = false;
            *out = &(*used)->block;
            return true;
        }
    return false;
}

cm_status cm_stand_ins_take(cm_stand_ins *stand_ins, cm_block_kind kind, size_t size,
                            cm_block **out)
{
    if (size >= stand_ins->bytes_before_reuse && reuse(stand_ins, kind, size, out))
        return CM_OK;
    cm_block *real;
    cm_status status = kind == CM_BLOCK_STAGING ? take_table(stand_ins, size, &real)
                                                : borrow(stand_ins, kind, size, &real);
    if (status != CM_OK) {
        stand_ins->bytes_before_reuse = 0;
        return reuse(stand_ins, kind, size, out) ? CM_OK : status;
    }
    cm_double *made = add_double(stand_ins, real);
    if (!made)
        return CM_ERROR_HOST_MEMORY;
    made->real = real;
    made->rounded_size = cm_bins_round(size);
    *out = &made->block;
    return CM_OK;
}

static bool double_side(cm_stand_ins *stand_ins, size_t number, cm_block *real, cm_block **slot)
{
    cm_double *made = add_double(stand_ins, real);
    stand_ins->has_wrapped_memory |= real->kind == CM_BLOCK_WRAPPED;
    if (made) {
        made->role = number;
        *slot = &made->block;
    }
    return made && (real->kind != CM_BLOCK_DEVICE || !cm_has_budget() ||
                    (made->lease = cm_lease_take_briefly(real)));
}

/* Locks the real storage, unless another thread has taken it from its buffer. */
static cm_storage *lock_real(const cm_role *role)
{
    cm_storage *real = cm_lock(role->buffer);
    if (real == role->storage)
        return real;
    cm_unlock(real);
    return NULL;
}

static bool double_sides(cm_stand_ins *stand_ins, cm_role *role, size_t number)
{
    cm_storage *own = role->stand_in->storage, *real;
    if (role->is_temporary) {
        if (cm_stand_ins_take(stand_ins, CM_BLOCK_DEVICE, own->capacity, &own->device_block) !=
            CM_OK)
            return false;
        cm_double_of(own->device_block)->role = number;
        return true;
    }
    if (!(real = lock_real(role)))
        return false;
    cm_block *device = cm_side_block(real, CM_DEVICE), *tally = role->buffer->skipped;
    real->provisional = false;
    bool has_all = (!device || double_side(stand_ins, number, device, cm_slot(own, CM_DEVICE))) &&
                   (!tally || double_side(stand_ins, number, tally, &role->stand_in->skipped));
    role->counts_skips = tally;
    role->facts.device_address = device ? device->place.mapped : NULL;
    role->facts.is_spilled = own->has_spilled = cm_is_spilled(real);
    cm_unlock(real);
    return has_all;
}

static bool make_root(cm_stand_ins *stand_ins, cm_role *role, size_t number)
{
    const cm_facts *facts = &role->facts;
    if (cm_storage_create_hidden(role->buffer->name, facts->size, facts->device, &role->stand_in) !=
        CM_OK)
        return false;
    cm_storage *own = role->stand_in->storage;
    role->stand_in->traffic.is_recorded = true;
    own->capacity = facts->capacity;
    own->flags = (uint8_t)facts->flags;
    own->exposed = (uint8_t)facts->exposed;
    own->is_stand_in = true;
    cm_validity_change(own, CM_DEVICE, cm_whole(own), CM_BECOMES_NEWER);
    return double_sides(stand_ins, role, number);
}

/* The shadow is part of the key only from the first call that looks at it. */
static bool double_shadow(cm_stand_ins *stand_ins, cm_storage *own, size_t number)
{
    cm_role *role = &stand_ins->recording->cast.roles.items[number];
    cm_storage *real = role->is_temporary ? NULL : lock_real(role);
    if (!real)
        return role->is_temporary;
    cm_role_update_shadow(role, real);
    bool has_all = own->host_block || !real->host_block ||
                   double_side(stand_ins, number, real->host_block, &own->host_block);
    cm_unlock(real);
    return has_all;
}

cm_buffer *cm_stand_in_for(cm_stand_ins *stand_ins, const cm_buffer *buffer, cm_deed deed)
{
    const cm_cast *cast = &stand_ins->recording->cast;
    cm_role *role = cm_cast_find(cast, buffer), *root = cm_cast_find(cast, buffer->root);
    if (!root->stand_in && !make_root(stand_ins, root, (size_t)(root - cast->roles.items)))
        return NULL;
    cm_storage *own = root->stand_in->storage;
    if ((deed == CM_DEED_DOWNLOAD || deed == CM_DEED_ASK_SHADOW) &&
        !double_shadow(stand_ins, own, root->successor))
        return NULL;
    bool needs_memory = 1U << deed & CM_DEEDS_ON_BYTES;
    bool needs_shadow = deed == CM_DEED_DOWNLOAD && own->ranges.size > 0;
    if ((needs_memory && !cm_side_block(own, CM_DEVICE)) ||
        (needs_shadow && !cm_facts_of(own, true).has_pinned_shadow))
        return NULL;
    if (!role->stand_in)
        role->stand_in = cm_handle_create_view(root->stand_in, cm_view_window(buffer)->span);
    return role->stand_in;
}

bool cm_stand_ins_pretend(cm_stand_ins *stand_ins, const cm_buffer *buffer)
{
    const cm_role *root = cm_cast_find(&stand_ins->recording->cast, buffer->root);
    cm_storage *own = root->stand_in ? root->stand_in->storage : NULL;
    if (!own || cm_side_block(own, CM_DEVICE) ||
        cm_stand_ins_take(stand_ins, CM_BLOCK_PINNED, own->capacity, &own->device_block) != CM_OK)
        return false;
    cm_double_of(own->device_block)->role = root->successor;
    return true;
}

void cm_stand_ins_retire(cm_stand_ins *stand_ins, const cm_role *role)
{
    cm_storage *own = role->stand_in->storage;
    cm_role *first_owner = &stand_ins->recording->cast.roles.items[role->successor];
    if (own->open_count > 0 || first_owner->has_no_memory)
        return;
    cm_double_of(own->device_block)->is_free = true;
    first_owner->has_no_memory = true;
}

static void hand_over(cm_stand_ins *stand_ins, cm_block *block, cm_storage *storage)
{
    cm_blocks *shared = stand_ins->temporaries;
    CM_EACH (kept, *shared)
        if (*kept == block)
            *kept = shared->items[--shared->count];
    storage->device_block = block;
}

void cm_stand_ins_return_leases(cm_stand_ins *stand_ins)
{
    CM_EACH (made, stand_ins->doubles) {
        cm_lease_return_brief((*made)->lease);
        (*made)->lease = NULL;
    }
}

bool cm_stand_ins_settle(cm_stand_ins *stand_ins)
{
    cm_role *roles = stand_ins->recording->cast.roles.items;
    bool hands_over = false;
    CM_EACH (role, stand_ins->recording->cast.roles) {
        if (role->storage && role->stand_in)
            for (int i = 0; i < CM_TRAFFIC_COUNTERS; i++)
                role->traffic[i] = role->stand_in->traffic.counters[i];
        if (role->is_temporary && role->stand_in && role->references == 0)
            cm_stand_ins_retire(stand_ins, role);
        cm_role *first_owner = &roles[role->successor];
        cm_block *block =
            role->is_temporary && role->stand_in ? role->stand_in->storage->device_block : NULL;
        if (block && !first_owner->has_no_memory) {
            hand_over(stand_ins, cm_double_of(block)->real, first_owner->storage);
            hands_over = true;
        }
    }
    return hands_over;
}

/* Views come after their roots, and end before them. */
void cm_stand_ins_free(cm_stand_ins *stand_ins)
{
    const cm_cast *cast = &stand_ins->recording->cast;
    cm_stand_ins_return_leases(stand_ins);
    for (size_t i = cast->roles.count; i-- > 0;) {
        cm_buffer *stand_in = cast->roles.items[i].stand_in;
        cast->roles.items[i].stand_in = NULL;
        if (stand_in && stand_in->root != stand_in) {
            cm_handle_free(stand_in);
        } else if (stand_in) {
            cm_storage *own = stand_in->storage;
            own->host_block = own->device_block = stand_in->skipped = NULL;
            own->exposed = 0;
            cm_storage_end(own);
        }
    }
    CM_EACH (made, stand_ins->doubles) {
        cm_uses_free(&(*made)->block.uses);
        free(*made);
    }
    free(stand_ins->doubles.items);
}
