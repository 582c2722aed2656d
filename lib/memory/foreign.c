#include "memory/foreign.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/totals.h"
#include "geometry/addresses.h"

#include <pthread.h>
#include <stdlib.h>

/* What the library has pinned here ends with its block, so no other block may count on it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *registrations;

static void forget_registration(cm_block *block)
{
    pthread_mutex_lock(&lock);
    cm_addresses_remove(&registrations, block->registration);
    pthread_mutex_unlock(&lock);
    free(block->registration);
    block->registration = NULL;
}

static void try_to_pin(cm_block *block)
{
    cm_span *addresses = cm_reallocate(NULL, sizeof *addresses);
    if (!addresses)
        return;
    *addresses = cm_addresses(block->place.address, block->size);
    pthread_mutex_lock(&lock);
    bool claimed = cm_addresses_insert(&registrations, addresses);
    pthread_mutex_unlock(&lock);
    if (!claimed) {
        free(addresses);
        return;
    }
    block->registration = addresses;
    if (cm_backend->pin(block->device, block->place.address, block->size, &block->place) != CM_OK)
        forget_registration(block);
}

static cm_status locate_host(cm_block *block, void *memory)
{
    cm_memory_kind kind = CM_MEMORY_PAGEABLE;
    block->place = cm_pageable_place(memory);
    pthread_mutex_lock(&lock);
    bool ours = cm_addresses_find(&registrations, cm_addresses(memory, block->size));
    cm_status status = ours ? CM_OK : cm_backend->locate(memory, block->size, &block->place, &kind);
    pthread_mutex_unlock(&lock);
    if (kind == CM_MEMORY_DEVICE || kind == CM_MEMORY_MANAGED)
        return cm_fail(CM_ERROR_INVALID, "%p is device memory, not host memory", memory);
    return status;
}

cm_status cm_foreign_attach(cm_block *block, cm_side side, void *memory, bool pin)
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
