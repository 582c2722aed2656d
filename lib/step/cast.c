#include "step/cast.h"

#include "storage/locks.h"

#include <stdlib.h>

static uint32_t *place_for(const cm_cast *cast, const cm_buffer *buffer)
{
    size_t place = (uintptr_t)buffer * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    for (;; place++) {
        uint32_t *number = &cast->places[place & (cast->place_count - 1)];
        if (*number == 0 || cast->roles.items[*number - 1].buffer == buffer)
            return number;
    }
}

cm_role *cm_cast_find(const cm_cast *cast, const cm_buffer *buffer)
{
    uint32_t number = cast->places ? *place_for(cast, buffer) : 0;
    return number ? &cast->roles.items[number - 1] : NULL;
}

static bool make_room(cm_cast *cast)
{
    if (!CM_RESERVE(cast->roles, 1))
        return false;
    if (2 * cast->roles.count < cast->place_count)
        return true;
    size_t count = cm_max(64, 2 * cast->place_count);
    uint32_t *places = cm_allocate_zeroed(count * sizeof *places);
    if (!places)
        return false;
    free(cast->places);
    cast->places = places;
    cast->place_count = count;
    for (uint32_t i = 0; i < cast->roles.count; i++)
        if (cast->roles.items[i].buffer)
            *place_for(cast, cast->roles.items[i].buffer) = i + 1;
    return true;
}

static cm_role *append(cm_cast *cast, cm_buffer *buffer, cm_token_slot *slot)
{
    cm_token *token = NULL;
    if (!make_room(cast) || (slot && !(token = cm_token_hold(slot))))
        return NULL;
    cm_role *role = &cast->roles.items[cast->roles.count];
    *role = (cm_role){.buffer = buffer, .token = token, .successor = cast->roles.count++};
    if (!buffer)
        return role;
    *place_for(cast, buffer) = (uint32_t)cast->roles.count;
    if (buffer->root == buffer) {
        role->storage = cm_lock(buffer);
        role->facts = cm_facts_of(role->storage, false);
        cm_unlock(role->storage);
    }
    return role;
}

cm_role *cm_cast_add(cm_cast *cast, cm_buffer *buffer)
{
    cm_role *role = cm_cast_find(cast, buffer);
    if (role || (buffer->root != buffer && !cm_cast_add(cast, buffer->root)))
        return role;
    return append(cast, buffer, &buffer->token);
}

cm_role *cm_cast_add_temporary(cm_cast *cast, cm_buffer *buffer)
{
    cm_role *role = append(cast, buffer, NULL);
    if (role) {
        role->is_temporary = true;
        role->references = 1;
    }
    return role;
}

bool cm_cast_add_token(cm_cast *cast, cm_token_slot *slot)
{
    CM_EACH (role, cast->roles)
        if (role->token && role->token == *slot)
            return true;
    return append(cast, NULL, slot);
}

void cm_cast_swap(cm_cast *cast, const cm_buffer *one, const cm_buffer *other)
{
    cm_role *roles = cast->roles.items, *a = cm_cast_find(cast, one),
            *b = cm_cast_find(cast, other);
    bool sizes_differ = roles[a->successor].facts.size != roles[b->successor].facts.size;
    size_t successor = a->successor;
    a->successor = b->successor;
    b->successor = successor;
    a->swaps = b->swaps = true;
    a->swaps_sizes |= sizes_differ;
    b->swaps_sizes |= sizes_differ;
}

cm_facts cm_facts_of(cm_storage *storage, bool with_shadow)
{
    const cm_block *device = cm_side_block(storage, CM_DEVICE),
                   *host = with_shadow ? storage->host_block : NULL;
    return (cm_facts){storage->ranges.size,
                      storage->capacity,
                      device ? device->place.mapped : NULL,
                      host ? host->place.address : NULL,
                      storage->flags,
                      storage->exposed,
                      storage->device,
                      cm_is_spilled(storage),
                      host && host->place.mapped};
}

void cm_role_update_shadow(cm_role *role, cm_storage *storage)
{
    cm_facts now = cm_facts_of(storage, role->uses_shadow);
    role->facts.host_address = now.host_address;
    role->facts.has_pinned_shadow = now.has_pinned_shadow;
}

static bool is_lasting(const cm_role *role)
{
    return role->storage && !role->is_temporary;
}

static bool are_equal(const cm_facts *a, const cm_facts *b)
{
    return a->size == b->size && a->capacity == b->capacity &&
           a->device_address == b->device_address && a->host_address == b->host_address &&
           a->flags == b->flags && a->exposed == b->exposed && a->device == b->device &&
           a->is_spilled == b->is_spilled && a->has_pinned_shadow == b->has_pinned_shadow;
}

bool cm_role_fits(const cm_role *role)
{
    if (!is_lasting(role))
        return true;
    if (role->buffer->storage != role->storage)
        return false;
    cm_facts now = cm_facts_of(role->storage, role->uses_shadow);
    return are_equal(&now, &role->facts);
}

bool cm_cast_agrees(const cm_cast *cast, const cm_cast *other)
{
    CM_EACH (role, cast->roles) {
        const cm_role *twin = is_lasting(role) ? cm_cast_find(other, role->buffer) : NULL;
        if (twin && (twin->storage != role->storage || !are_equal(&twin->facts, &role->facts)))
            return false;
    }
    return true;
}

/* The storages may have changed places among the buffers. */
void cm_cast_refresh(cm_cast *cast)
{
    CM_EACH (role, cast->roles) {
        if (!is_lasting(role) || role->token->has_ended)
            continue;
        cm_storage *storage = cm_lock(role->buffer);
        cm_role *first_owner = role;
        if (storage != role->storage)
            CM_EACH (other, cast->roles)
                first_owner = is_lasting(other) && other->storage == storage ? other : first_owner;
        cm_facts now = cm_facts_of(storage, false);
        first_owner->facts.device_address = now.device_address;
        first_owner->facts.is_spilled = now.is_spilled;
        cm_role_update_shadow(first_owner, storage);
        cm_unlock(storage);
    }
}

bool cm_cast_is_alive(const cm_cast *cast)
{
    CM_EACH (role, cast->roles)
        if (role->token && role->token->has_ended)
            return false;
    return true;
}

bool cm_cast_is_in_place(const cm_cast *cast)
{
    CM_EACH (role, cast->roles)
        if (is_lasting(role) && role->buffer->storage != role->storage)
            return false;
    return true;
}

bool cm_cast_fits(const cm_cast *cast)
{
    bool fits = true;
    for (size_t i = 0; i < cast->roles.count && fits; i++) {
        const cm_role *role = &cast->roles.items[i];
        if (is_lasting(role)) {
            cm_storage *storage = cm_lock(role->buffer);
            fits = storage == role->storage && cm_role_fits(role);
            cm_unlock(storage);
        }
    }
    return fits;
}

void cm_cast_free(cm_cast *cast)
{
    CM_EACH (role, cast->roles)
        cm_token_drop(role->token);
    free(cast->roles.items);
    free(cast->places);
    *cast = (cm_cast){0};
}
