#include "memory/sources.h"

#include "base/error.h"
#include "base/fault.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/totals.h"
#include "memory/budget.h"
#include "memory/foreign.h"
#include "memory/pages.h"
#include "memory/reservations.h"
#include "memory/slab.h"
#include "memory/withheld.h"

#include <stdlib.h>

static cm_allocator allocators[CM_BLOCK_WRAPPED + 1];

void cm_block_set_allocator(cm_side side, const cm_allocator *allocator)
{
    allocators[side == CM_HOST ? CM_BLOCK_PINNED : CM_BLOCK_DEVICE] =
        allocator ? *allocator : (cm_allocator){0};
    cm_budget_set_custom_allocator(cm_block_has_allocator(CM_BLOCK_DEVICE));
}

bool cm_block_has_allocator(cm_block_kind kind)
{
    return allocators[kind].allocate;
}

static void call_allocate(void *argument)
{
    cm_block *block = argument;
    const cm_allocator *allocator = &allocators[block->kind];
    block->place.address = allocator->allocate(block->size, block->device, allocator->user);
}

static void call_deallocate(void *argument)
{
    const cm_block *block = argument;
    const cm_allocator *allocator = &allocators[block->kind];
    allocator->deallocate(block->place.address, block->size, block->device, allocator->user);
}

static cm_status allocate_from_caller(cm_block *block)
{
    cm_side side = block->kind == CM_BLOCK_DEVICE ? CM_DEVICE : CM_HOST;
    CM_TRY(cm_backend->run_on_device(block->device, call_allocate, block));
    char *memory = block->place.address;
    if (!memory)
        return cm_fail(side == CM_HOST ? CM_ERROR_HOST_MEMORY : CM_ERROR_DEVICE_MEMORY,
                       "the %s allocator has no room for %zu bytes", cm_side_name(side),
                       block->size);

    cm_status status =
        (uintptr_t)memory % CM_ALIGNMENT
            ? cm_fail(CM_ERROR_INVALID, "the %s allocator returned %p, which is not aligned to 256",
                      cm_side_name(side), (void *)memory)
            : cm_foreign_attach(block, side, memory, true);
    if (status != CM_OK)
        cm_backend->run_on_device(block->device, call_deallocate, block);
    return status;
}

static cm_status allocate_pageable(cm_block *block)
{
    void *memory;
    if (cm_fault() || posix_memalign(&memory, CM_ALIGNMENT, block->size) != 0)
        return cm_fail(CM_ERROR_HOST_MEMORY, "the host has no room for %zu bytes", block->size);
    block->place = cm_pageable_place(memory);
    return CM_OK;
}

static cm_status allocate_pinned(cm_block *block)
{
    cm_status status = cm_slabs_serve(block->kind, block->size)
                           ? cm_slab_allocate(block)
                           : cm_pages_allocate(block->device, block->size, &block->place);
    if (status != CM_ERROR_UNSUPPORTED)
        return status;
    cm_total_add(CM_COUNT_PIN_FAILURES, 1);
    return block->kind == CM_BLOCK_STAGING ? CM_ERROR_HOST_MEMORY : allocate_pageable(block);
}

static cm_status allocate_on_device(cm_block *block)
{
    cm_status status = cm_slabs_serve(CM_BLOCK_DEVICE, block->size)
                           ? cm_slab_allocate(block)
                           : cm_budget_allocate(block->device, block->size, &block->place);
    return status == CM_ERROR_DEVICE_MEMORY && cm_slab_take_larger(block) ? CM_OK : status;
}

static cm_status allocate_from_caller_within_budget(cm_block *block)
{
    if (block->kind != CM_BLOCK_DEVICE)
        return allocate_from_caller(block);
    CM_TRY(cm_budget_charge(block->device, block->size));
    cm_status status = allocate_from_caller(block);
    if (status != CM_OK)
        cm_budget_refund(block->device, block->size);
    return status;
}

static cm_status allocate(cm_block *block)
{
    if (cm_block_has_allocator(block->kind))
        return allocate_from_caller_within_budget(block);
    switch (block->kind) {
    case CM_BLOCK_DEVICE:
        return allocate_on_device(block);
    case CM_BLOCK_WRITE_COMBINED:
        return cm_backend->allocate_write_combined(block->device, block->size, &block->place);
    case CM_BLOCK_PAGEABLE:
        return allocate_pageable(block);
    default:
        return allocate_pinned(block);
    }
}

static void return_to_caller(cm_block *block)
{
    cm_backend->run_on_device(block->device, call_deallocate, block);
    if (block->kind == CM_BLOCK_DEVICE)
        cm_budget_refund(block->device, block->size);
}

static void deallocate(cm_block *block)
{
    void *memory = block->place.address;
    cm_foreign_detach(block);
    if (block->kind == CM_BLOCK_WRAPPED)
        return;
    if (cm_block_is_stable(block))
        cm_reservation_destroy(block->reservation);
    else if (cm_block_has_allocator(block->kind))
        return_to_caller(block);
    else if (block->is_in_slab)
        cm_slab_free(block);
    else if (block->kind == CM_BLOCK_DEVICE)
        cm_budget_free(block->device, memory, block->size);
    else if (block->kind == CM_BLOCK_WRITE_COMBINED)
        cm_backend->free_write_combined(block->device, memory);
    else if (block->place.mapped)
        cm_pages_free(block->device, memory, block->size);
    else
        free(memory);
}

/* Gives a block that has got its memory a home on the heap. */
static cm_status keep(cm_block *block, cm_block **out)
{
    cm_block *kept = cm_reallocate(NULL, sizeof *kept);
    if (!kept || cm_pending_init(&block->pending) != CM_OK) {
        free(kept);
        deallocate(block);
        return CM_ERROR_HOST_MEMORY;
    }
    *kept = *block;
    *out = kept;
    return CM_OK;
}

size_t cm_block_next_charge(int device, size_t size)
{
    return cm_slabs_serve(CM_BLOCK_DEVICE, size) ? cm_slabs_next_charge(device, size)
                                                 : cm_budget_footprint(size);
}

cm_status cm_block_create(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cm_block block = {.size = size, .device = device, .kind = kind};
    cm_status status = allocate(&block);
    if (status == CM_OK)
        status = keep(&block, out);
    CM_TRY(status);
    if (kind == CM_BLOCK_STAGING)
        cm_total_add(CM_COUNT_STAGING_BYTES, size);
    else
        cm_total_add(CM_COUNT_BACKEND_ALLOCATIONS, 1);
    return CM_OK;
}

cm_status cm_block_reserve(int device, size_t size, cm_block **out)
{
    cm_block block = {.device = device, .kind = CM_BLOCK_DEVICE};
    CM_TRY(cm_reservation_create(device, size, &block.place, &block.reservation));
    return keep(&block, out);
}

cm_status cm_block_extend(cm_block *block, size_t size)
{
    CM_TRY(cm_reservation_map(block->reservation, size));
    cm_lock();
    block->size = cm_reservation_mapped(block->reservation);
    cm_unlock();
    cm_total_add(CM_COUNT_BACKEND_ALLOCATIONS, 1);
    return CM_OK;
}

void cm_block_cut(cm_block *block, size_t size)
{
    cm_lock();
    block->size = cm_reservation_fit(block->reservation, size);
    cm_unlock();
    cm_reservation_unmap(block->reservation, size);
}

cm_status cm_block_wrap(cm_side side, int device, void *memory, size_t size, bool pin,
                        cm_block **out)
{
    cm_block block = {.size = size, .device = device, .kind = CM_BLOCK_WRAPPED};
    CM_TRY(cm_foreign_attach(&block, side, memory, pin));
    return keep(&block, out);
}

cm_status cm_block_await(cm_block *block)
{
    bool is_idle =
        !block->has_unseen_work && cm_pending_await(&block->pending, NULL) == CM_OK;
    cm_status status = is_idle ? CM_OK : cm_wait_for_all_devices();
    if (status != CM_OK && !cm_backend->work_is_over(block->device))
        return status;
    block->has_unseen_work = false;
    cm_lock();
    cm_pending_clear(&block->pending);
    cm_unlock();
    return CM_OK;
}

/* Borrowed memory cannot be held back. */
cm_status cm_block_destroy(cm_block *block)
{
    cm_owner *owner = block->kind == CM_BLOCK_WRAPPED ? block->owner : NULL;
    cm_status status = cm_block_await(block);
    if (status != CM_OK && (owner || block->kind != CM_BLOCK_WRAPPED)) {
        cm_withhold(block);
        return status;
    }
    cm_lock();
    cm_pending_free(&block->pending);
    cm_unlock();
    cm_lease_end(block);
    deallocate(block);
    if (owner)
        owner->on_free(block->place.address, owner->user);
    if (block->kind == CM_BLOCK_STAGING)
        cm_total_subtract(CM_COUNT_STAGING_BYTES, block->size);
    free(owner);
    free(block);
    return status;
}
