/* Where the memory of a block comes from, and how it goes back: the device, pinned pages, the heap,
 * a slab of the first two, the program's allocator, or memory that the program has wrapped. The
 * last two are *foreign*: the library has to find out where they lie, and may pin them. */
#include "memory/sources.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/lock.h"
#include "geometry/intervals.h"
#include "memory/budget.h"
#include "memory/reservations.h"
#include "memory/slab.h"

#include <stdlib.h>

/* ---- Foreign memory ---- */

/* What the library has pinned of it. That ends with its block, so no other may count on it. */
static void *registrations;
static _Atomic uint64_t registrations_made;

static void forget_registration(cm_block *block)
{
    cm_lock();
    cm_addresses_remove(&registrations, block->registration);
    cm_unlock();
    free(block->registration);
    block->registration = NULL;
}

static void try_to_pin(cm_block *block)
{
    cm_span *addresses = cm_reallocate(NULL, sizeof *addresses);
    if (!addresses)
        return;
    *addresses = cm_addresses(block->place.address, block->size);
    cm_lock();
    bool is_new = cm_addresses_insert(&registrations, addresses);
    registrations_made += is_new;
    cm_unlock();
    if (!is_new) {
        free(addresses);
        return;
    }
    block->registration = addresses;
    if (cm_backend->pin(block->device, block->place.address, block->size, &block->place) != CM_OK)
        forget_registration(block);
}

/* If another thread pins memory meanwhile, the back end may have seen that, and is asked again. */
static cm_status locate_host(cm_block *block, void *memory)
{
    cm_memory_kind kind;
    cm_status status;
    uint64_t made;
    do {
        cm_lock();
        made = registrations_made;
        bool is_ours = cm_addresses_find(&registrations, cm_addresses(memory, block->size));
        cm_unlock();
        kind = CM_MEMORY_PAGEABLE;
        block->place = cm_pageable_place(memory);
        status = is_ours ? CM_OK : cm_backend->locate(memory, block->size, &block->place, &kind);
    } while (block->place.mapped && made != registrations_made);
    if (kind == CM_MEMORY_DEVICE || kind == CM_MEMORY_MANAGED)
        return cm_fail(CM_ERROR_INVALID, "%p is device memory, not host memory", memory);
    return status;
}

/* Sets the place of a block whose size and device are set. */
static cm_status attach_foreign(cm_block *block, cm_side side, void *memory, bool pin)
{
    if (block->size == 0) {
        block->place = (cm_place){memory, memory ? memory : cm_no_bytes(),
                                  side == CM_HOST ? CM_NO_DEVICE : block->device, false};
        return CM_OK;
    }
    if (side == CM_DEVICE)
        return cm_backend->adopt(block->device, memory, block->size, &block->place,
                                 &block->adopted);
    CM_TRY(locate_host(block, memory));
    if (pin && !block->place.mapped)
        try_to_pin(block);
    if (pin && !block->place.mapped)
        cm_total_add(CM_COUNT_PIN_FAILURES, 1);
    return CM_OK;
}

void cm_foreign_detach(cm_block *block)
{
    if (block->adopted)
        cm_backend->disown(block->device, block->place.address);
    block->adopted = false;
    if (block->registration) {
        cm_backend->unpin(block->device, block->place.address);
        forget_registration(block);
    }
}

/* ---- The program's allocators ---- */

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
            : attach_foreign(block, side, memory, true);
    if (status != CM_OK)
        cm_backend->run_on_device(block->device, call_deallocate, block);
    return status;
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

static void return_to_caller(cm_block *block)
{
    cm_backend->run_on_device(block->device, call_deallocate, block);
    if (block->kind == CM_BLOCK_DEVICE)
        cm_budget_refund(block->device, block->size);
}

/* ---- The library's own memory ---- */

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

/* ---- Blocks ---- */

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
    if (!kept) {
        deallocate(block);
        return CM_ERROR_HOST_MEMORY;
    }
    *kept = *block;
    cm_pending_init(&kept->pending);
    *out = kept;
    return CM_OK;
}

cm_status cm_block_create(cm_block_kind kind, int device, size_t size, cm_block **out)
{
    cm_block block = {.size = size, .device = device, .kind = kind};
    CM_TRY(allocate(&block));
    CM_TRY(keep(&block, out));
    if (kind == CM_BLOCK_STAGING)
        cm_total_add(CM_COUNT_STAGING_BYTES, size);
    else
        cm_total_add(CM_COUNT_BACKEND_ALLOCATIONS, 1);
    return CM_OK;
}

cm_status cm_block_reserve(int device, size_t size, cm_block **out)
{
    cm_block block = {.device = device, .kind = CM_BLOCK_DEVICE};
    CM_TRY(cm_reservation_create(device, size, true, &block.place, &block.reservation));
    return keep(&block, out);
}

cm_status cm_block_wrap(cm_side side, int device, void *memory, size_t size, bool pin,
                        cm_block **out)
{
    cm_block block = {.size = size, .device = device, .kind = CM_BLOCK_WRAPPED};
    CM_TRY(attach_foreign(&block, side, memory, pin));
    return keep(&block, out);
}

cm_status cm_block_await(cm_block *block)
{
    bool is_idle = !block->has_unseen_work && cm_pending_await(&block->pending, NULL) == CM_OK;
    cm_status status = is_idle ? CM_OK : cm_wait_for_all_devices();
    if (status != CM_OK && !cm_backend->work_is_over(block->device))
        return status;
    block->has_unseen_work = false;
    cm_lock();
    cm_pending_clear(&block->pending);
    cm_unlock();
    return CM_OK;
}

void cm_block_destroy(cm_block *block)
{
    cm_owner *owner = block->kind == CM_BLOCK_WRAPPED ? block->owner : NULL;
    cm_lock();
    cm_pending_free(&block->pending);
    cm_unlock();
    deallocate(block);
    if (owner)
        owner->on_free(block->place.address, owner->user);
    if (block->kind == CM_BLOCK_STAGING)
        cm_total_subtract(CM_COUNT_STAGING_BYTES, block->size);
    free(owner);
    free(block);
}
