#include "coherence/look.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/pause.h"
#include "memory/scratch.h"
#include "transfer/devices.h"
#include "transfer/move.h"

#include <stdlib.h>

#define LARGEST_LOOK CM_MIB

enum {
    MOST_LOOKS = 32
};

/* Pageable memory has the bytes on return, and pinned memory in stream order. */
static cm_status copy_out(const cm_block *block, cm_span span, cm_place place,
                          const cm_queue *queue)
{
    cm_span window = {0, cm_span_size(span)};
    cm_operand target = {place, cm_shape_of(window)}, source = {block->place, cm_shape_of(span)};
    if (!cm_backend->peek)
        return CM_PAUSED(cm_move(&(cm_route){&target, &source, NULL, queue}, window));
    CM_TRY(CM_PAUSED(
        cm_backend->peek(queue, place.address, block->place.address + span.start, window.end)));
    return place.mapped ? CM_OK : cm_queue_synchronize(queue);
}

static void look_at_host(cm_block *block, cm_span span)
{
    cm_look look;
    if (cm_watch_begin_look(block, &look, span, NULL))
        cm_watch_end_look(block->watch, &look, block->place.address + span.start);
}

static void look_at_device(cm_block *block, cm_span span)
{
    cm_queue service;
    cm_look look;
    void *copy = cm_reallocate(NULL, cm_min(cm_span_size(span), LARGEST_LOOK));
    bool works = copy && cm_service_queue(block->place.device, &service) == CM_OK;
    for (cm_span part; works && span.start < span.end; span.start = part.end) {
        part = cm_span_head(span, LARGEST_LOOK);
        if (cm_watch_begin_look(block, &look, part, NULL)) {
            works = copy_out(block, part, cm_pageable_place(copy), &service) == CM_OK;
            cm_watch_end_look(block->watch, &look, works ? copy : NULL);
        }
    }
    free(copy);
}

static cm_span written_part(const cm_block *block, cm_span span)
{
    return cm_span_common(span, (cm_span){0, block->watch->extent});
}

void cm_look_now(cm_block *block, cm_span span)
{
    span = written_part(block, span);
    if (span.start < span.end)
        (cm_place_is_host(&block->place) ? look_at_host : look_at_device)(block, span);
}

/* The use lies past the block's end. It keeps the block from being freed, and holds up no write. */
static cm_status record(cm_block *block, cm_block *copy, const cm_queue *queue, bool is_use)
{
    cm_grid beyond = cm_grid_of((cm_span){block->size, block->size + 1});
    cm_stamp stamp;
    cm_status status = cm_stamp_begin(&stamp, queue);
    if (is_use)
        status = cm_first_failure(status, cm_uses_add(&block->uses, &beyond, false, &stamp));
    status = cm_first_failure(status, cm_uses_add(&copy->uses, &cm_all_bytes, true, &stamp));
    cm_stamp_end(&stamp);
    return status;
}

void cm_look_in_stream(cm_block *block, cm_span span, const cm_queue *queue, bool is_use)
{
    span = cm_span_head(written_part(block, span), LARGEST_LOOK);
    if (span.start == span.end || block->watch->look_count >= MOST_LOOKS)
        return;
    cm_pausable *paused = cm_pause();
    cm_block *copy = cm_scratch_take(queue, cm_span_size(span));
    cm_resume(paused);
    cm_look *look = copy ? cm_reallocate(NULL, sizeof *look) : NULL;
    if (look && cm_watch_begin_look(block, look, span, queue)) {
        cm_status status = copy_out(block, span, copy->place, queue);
        if (record(block, copy, queue, is_use) == CM_OK && status == CM_OK) {
            look->copy = copy;
            return;
        }
        cm_watch_end_look(block->watch, look, NULL);
    }
    cm_scratch_give(copy);
    free(look);
}

bool cm_look_is_early(const cm_block *block, cm_span span)
{
    for (uint32_t i = 0; i < block->uses.count; i++) {
        const cm_use *use = &block->uses.items[i];
        if (cm_use_writes(use) && cm_span_overlaps(cm_grid_bounds(&use->bytes), span) &&
            !cm_fence_known_done(use->fence))
            return true;
    }
    return false;
}

cm_excuse *cm_look_before_write(cm_block *block, const cm_grid *bytes, cm_span focus)
{
    cm_watch_forget(block->watch, bytes);
    return cm_watch_excuse(block->watch, bytes, focus, NULL);
}

void cm_look_after_write(cm_block *block, cm_excuse *excuse, const cm_queue *queue)
{
    cm_watch *watch = block->watch;
    cm_span span = excuse ? excuse->focus : (cm_span){0};
    cm_watch_end_excuse(watch, excuse);
    if (!watch->was_lent)
        return;
    if (!cm_look_is_early(block, span)) {
        cm_look_now(block, span);
        return;
    }
    if (cm_span_size(span) > LARGEST_LOOK)
        cm_watch_note_recent(watch, (cm_recent){span, CM_TO_LEARN});
    if (queue)
        cm_look_in_stream(block, span, queue, true);
}

/* Under another excuse, the bytes may change again unannounced. */
void cm_look_after_fill(cm_block *block, cm_excuse *excuse, uint8_t value)
{
    cm_span span = excuse ? excuse->bounds.span : (cm_span){0};
    cm_watch_end_excuse(block->watch, excuse);
    if (!cm_watch_has_excuse(block->watch, span))
        cm_reference_fill(&block->watch->reference, span, value);
}
