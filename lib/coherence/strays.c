#include "coherence/strays.h"

#include "coherence/look.h"
#include "memory/quarantine.h"

#include <stdlib.h>

#define MARGIN (4 * CM_KIB)
#define SLICE (128 * CM_KIB)
#define HEAD_OF_A_RECENT (16 * CM_KIB)

static const cm_span everything = {0, SIZE_MAX};

static cm_block *watched_block(cm_storage *storage, cm_side side)
{
    cm_block *block = cm_side_block(storage, side);
    return block && block->watch && !cm_is_exposed(storage, side) ? block : NULL;
}

static cm_span focus_of(const cm_claim *claim)
{
    const cm_grid *bytes = &claim->bytes;
    return cm_focus(claim->bounds,
                    claim->is_listed ? 0 : bytes->width * bytes->rows * bytes->slices);
}

/* With its guard, a buffer of just the size of a slice counts too. */
static bool is_small(const cm_watch *watch)
{
    return watch->extent <= SLICE + cm_span_size(watch->guard);
}

static cm_span around(const cm_watch *watch, cm_span span)
{
    return is_small(watch) ? (cm_span){0, watch->extent}
                           : (cm_span){span.start - cm_min(span.start, MARGIN), span.end + MARGIN};
}

/* The list may change in each pause, which at worst repeats or puts off a look. */
static void look_at_recents(cm_block *block, bool only_to_learn)
{
    for (size_t i = 0; i < CM_RECENTS && !is_small(block->watch); i++) {
        cm_recent *recent = &block->watch->recents[i];
        cm_span span = recent->span;
        if (span.start == span.end || (only_to_learn && recent->debt != CM_TO_LEARN))
            continue;
        if (recent->debt != CM_SETTLED && !cm_look_is_early(block, span)) {
            recent->debt = CM_SETTLED;
            cm_look_now(block, around(block->watch, span));
        } else if (!only_to_learn) {
            cm_look_now(block, cm_span_head(span, HEAD_OF_A_RECENT));
        }
    }
}

static void sweep(cm_block *block)
{
    cm_watch *watch = block->watch;
    size_t start = watch->swept < watch->extent ? watch->swept : 0;
    watch->swept = start + SLICE;
    if (!is_small(watch))
        cm_look_now(block, (cm_span){start, start + SLICE});
}

/* One mistake may have reached any bytes. Taking in all of them reports it only once. */
static cm_status report(const cm_storage *storage, cm_block *block, const char *how)
{
    cm_watch *watch = block->watch;
    if (watch->finding == CM_NO_DIFFERENCE)
        return CM_OK;
    cm_watch_void_looks(watch);
    cm_look_now(block, everything);
    size_t offset = watch->finding;
    watch->finding = CM_NO_DIFFERENCE;
    if (offset == CM_NO_DIFFERENCE) /* another thread has reported it */
        return CM_OK;
    const char *name = storage->owner->name;
    return cm_fail(CM_ERROR_CHECK, "a write on the %s at offset %zu%s%s, %s",
                   cm_side_name(cm_place_is_host(&block->place) ? CM_HOST : CM_DEVICE), offset,
                   *name ? " of " : "", *name ? cm_quote(name).text : "", how);
}

static const char *how_it_strays(const cm_storage *storage, const cm_block *block)
{
    return cm_place_is_host(&block->place) && !cm_is_single_copy(storage)
               ? "through a released pointer or outside its access's region"
               : "through a released pointer, outside its access's region or on another stream";
}

static void search(cm_block *block, cm_span span)
{
    cm_watch_catch_up(block);
    cm_look_now(block, around(block->watch, span));
    look_at_recents(block, false);
    sweep(block);
}

static cm_status search_retired(cm_storage *storage)
{
    cm_block *blocks[CM_QUARANTINED_PER_OWNER];
    cm_status status = CM_OK;
    for (size_t i = 0, count = cm_quarantine_borrow(storage, blocks); i < count; i++) {
        if (status == CM_OK) {
            search(blocks[i], (cm_span){0});
            status = report(storage, blocks[i], "through a pointer from before its memory moved");
        }
        cm_quarantine_return(blocks[i]);
    }
    return status;
}

static bool overlaps(cm_open *open, const void *span)
{
    return cm_span_overlaps(cm_grid_bounds(&open->bytes), *(const cm_span *)span);
}

/* Copying what such an access sees waits for its stream in any case. */
static bool waits_for_stream(const cm_claim *claim)
{
    return claim->intent && claim->side == CM_DEVICE && !claim->writes &&
           claim->bounds.start < claim->bounds.end &&
           !cm_opens_find(claim->storage, CM_OPEN_WRITES, claim->bounds, overlaps, &claim->bounds);
}

cm_status cm_strays_find(const cm_claim *claim, const cm_queue *queue)
{
    cm_storage *storage = claim->storage;
    CM_TRY(waits_for_stream(claim) ? cm_queue_synchronize(queue) : CM_OK);
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        cm_block *block = cm_own_block(storage, side) ? watched_block(storage, side) : NULL;
        if (block && block->watch->was_lent) {
            search(block, claim->exclusive ? (cm_span){0} : focus_of(claim));
            if (!cm_is_exposed(storage, side))
                CM_TRY(report(storage, block, how_it_strays(storage, block)));
        }
    }
    return search_retired(storage);
}

void cm_strays_begin_claim(cm_claim *claim)
{
    cm_block *block = watched_block(claim->storage, claim->side);
    if (block && claim->writes && !claim->intent && !claim->excuse)
        claim->excuse = cm_look_before_write(block, &claim->bytes, focus_of(claim));
}

void cm_strays_end_claim(cm_claim *claim, const cm_queue *queue)
{
    if (claim->excuse)
        cm_look_after_write(cm_side_block(claim->storage, claim->side), claim->excuse, queue);
}

void cm_strays_abandon_claim(cm_claim *claim)
{
    cm_open *open = claim->open;
    cm_excuse *excuse = open ? open->excuse : claim->excuse;
    if (excuse)
        cm_watch_end_excuse(cm_side_block(claim->storage, claim->side)->watch, excuse);
    if (open) {
        free(open->original);
        open->original = open->excuse = NULL;
    }
}

void cm_strays_prepare(const cm_claim *claim)
{
    cm_block *block = watched_block(claim->storage, claim->side);
    if (!block || block->watch->was_lent)
        return;
    cm_watch *watch = block->watch;
    watch->was_lent = true;
    cm_watch_catch_up(block);
    cm_watch_note_recent(watch, (cm_recent){{0, watch->extent}, CM_TO_LEARN});
    look_at_recents(block, true);
    cm_look_now(block, around(watch, focus_of(claim)));
}

/* The look comes first in the stream, so a change that it sees is not the work of this access. */
void cm_strays_lend(cm_claim *claim, const cm_queue *queue)
{
    cm_block *block = watched_block(claim->storage, claim->side);
    if (!block)
        return;
    cm_span focus = focus_of(claim);
    if (queue && focus.start < focus.end)
        cm_look_in_stream(block, around(block->watch, focus), queue, false);
    claim->open->excuse = cm_watch_excuse(block->watch, &claim->bytes, focus, queue);
}

cm_status cm_strays_take_back(cm_storage *storage, cm_open *open, bool verifiable)
{
    cm_excuse *excuse = open->excuse;
    if (!excuse)
        return CM_OK;
    open->excuse = NULL;
    cm_block *block = cm_side_block(storage, open->side);
    cm_watch *watch = block->watch;
    cm_span focus = excuse->focus;
    cm_status status = CM_OK;
    if (verifiable && open->side == CM_DEVICE &&
        (status = cm_queue_synchronize(&open->queue)) == CM_OK)
        cm_watch_catch_up(block);
    /* What a read access's own comparison leaves out is for the sweep. */
    cm_grid settled = open->original && open->is_listed ? cm_grid_of(focus) : open->bytes;
    cm_watch_forget(watch, &settled);
    cm_watch_end_excuse(watch, excuse);
    if (!verifiable || status != CM_OK || cm_is_exposed(storage, open->side))
        return status;
    look_at_recents(block, true);
    cm_look_now(block, around(watch, focus));
    cm_watch_note_recent(watch, (cm_recent){focus, CM_TO_COMPARE});
    return cm_is_exposed(storage, open->side)
               ? CM_OK
               : report(storage, block, how_it_strays(storage, block));
}

/* Until now, anything may have happened to an exposed side. */
cm_block *cm_strays_retire(cm_storage *storage, cm_side side, cm_block *block)
{
    cm_watch *watch = block ? block->watch : NULL;
    bool is_exposed = cm_is_exposed(storage, side);
    if (!watch || !(watch->was_lent || is_exposed))
        return block;
    watch->guard = (cm_span){0};
    if (is_exposed) {
        cm_watch_forget(watch, &cm_all_bytes);
        watch->finding = CM_NO_DIFFERENCE;
        cm_look_now(block, everything);
    }
    cm_watch_note_recent(watch, (cm_recent){{0, watch->extent}, CM_TO_COMPARE});
    return cm_quarantine_add(storage, block);
}
