#include "memory/watch.h"

#include "base/heap.h"
#include "memory/scratch.h"

#include <stdlib.h>
#include <string.h>

#define SMALLEST_FOCUS (4 * CM_MIB)

enum {
    FOCUS_PER_BYTE = 16
};

void cm_watch_start(cm_block *block)
{
    cm_watch *watch = cm_allocate_zeroed(sizeof *watch);
    if (watch && cm_reference_init(&watch->reference, block->size)) {
        watch->finding = CM_NO_DIFFERENCE;
        watch->looks = (cm_link){&watch->looks, &watch->looks};
        block->watch = watch;
    } else {
        free(watch);
    }
}

static void end_queued_look(cm_watch *watch, cm_look *look, bool is_done)
{
    cm_watch_end_look(watch, look, is_done ? look->copy->place.address : NULL);
    cm_scratch_give(look->copy);
    free(look);
}

void cm_watch_stop(cm_block *block)
{
    cm_watch *watch = block->watch;
    for (cm_link *link; (link = cm_list_first(&watch->looks));)
        end_queued_look(watch, CM_OWNER(link, cm_look, link), false);
    cm_reference_free(&watch->reference);
    free(watch);
    block->watch = NULL;
}

cm_status cm_watch_grow(cm_block *block)
{
    return cm_reference_grow(&block->watch->reference, block->size);
}

void cm_watch_cut(cm_block *block)
{
    cm_grid gone = cm_grid_of((cm_span){block->size, CM_MAX_SIZE});
    cm_watch_forget(block->watch, &gone);
    block->watch->extent = cm_min(block->watch->extent, block->size);
}

cm_span cm_focus(cm_span bounds, size_t size)
{
    size_t most = cm_max(SMALLEST_FOCUS, FOCUS_PER_BYTE * size);
    return cm_span_head(bounds, most);
}

static void discount(cm_watch *watch, const cm_grid *bytes, const cm_queue *behind)
{
    for (cm_link *link = watch->looks.next; link != &watch->looks; link = link->next) {
        cm_look *look = CM_OWNER(link, cm_look, link);
        if (!behind || !look->copy || look->stream_id != behind->id)
            cm_marks_remove(&look->counted, bytes, look->span);
    }
}

void cm_watch_void_looks(cm_watch *watch)
{
    discount(watch, &cm_all_bytes, NULL);
}

void cm_watch_forget(cm_watch *watch, const cm_grid *bytes)
{
    discount(watch, bytes, NULL);
    cm_reference_forget(&watch->reference, bytes);
}

void cm_watch_note_recent(cm_watch *watch, cm_recent recent)
{
    cm_recent *recents = watch->recents;
    size_t place = 0;
    while (place < CM_RECENTS - 1 && (recents[place].span.start != recent.span.start ||
                                      recents[place].span.end != recent.span.end))
        place++;
    memmove(recents + 1, recents, place * sizeof *recents);
    recents[0] = recent;
}

cm_excuse *cm_watch_excuse(cm_watch *watch, const cm_grid *bytes, cm_span focus,
                           const cm_queue *behind)
{
    cm_excuse *excuse = cm_reallocate(NULL, sizeof *excuse);
    if (!excuse) {
        watch->is_blind = true;
        cm_watch_void_looks(watch);
        return NULL;
    }
    *excuse = (cm_excuse){{.span = cm_grid_bounds(bytes)}, *bytes, focus};
    watch->extent = cm_max(watch->extent, excuse->bounds.span.end);
    cm_intervals_insert(&watch->excuses, &excuse->bounds);
    discount(watch, bytes, behind);
    return excuse;
}

void cm_watch_end_excuse(cm_watch *watch, cm_excuse *excuse)
{
    if (excuse)
        cm_intervals_remove(&watch->excuses, &excuse->bounds);
    free(excuse);
}

static bool overlaps(cm_interval *bounds, const void *span)
{
    return cm_span_overlaps(bounds->span, *(const cm_span *)span);
}

bool cm_watch_has_excuse(const cm_watch *watch, cm_span span)
{
    return cm_intervals_find(watch->excuses, span, overlaps, &span);
}

static bool discount_excused(cm_interval *bounds, const void *context)
{
    cm_look *look = (cm_look *)context;
    cm_marks_remove(&look->counted, &CM_OWNER(bounds, cm_excuse, bounds)->bytes, look->span);
    return false;
}

/* Leaves out the bytes of queued writes, unless the look's stream comes behind them. */
static void discount_queued(const cm_uses *uses, cm_look *look, const cm_queue *queue)
{
    const cm_fence *followed = NULL;
    for (uint32_t i = uses->count; i-- > 0;) {
        const cm_use *use = &uses->items[i];
        cm_fence *fence = use->fence;
        if (queue && (fence->stream_id == queue->id || fence->follower == queue->id))
            followed = fence;
        else if (cm_use_writes(use) && !(followed && cm_fence_follows(followed, fence)) &&
                 !cm_fence_known_done(fence))
            cm_marks_remove(&look->counted, &use->bytes, look->span);
    }
}

bool cm_watch_begin_look(cm_block *block, cm_look *look, cm_span span, const cm_queue *queue)
{
    cm_watch *watch = block->watch;
    *look = (cm_look){.span = span,
                      .counted = cm_marks_make(block->size, !watch->is_blind),
                      .stream_id = queue ? queue->id : 0};
    cm_grid guard = cm_grid_of(watch->guard);
    cm_marks_remove(&look->counted, &guard, span);
    cm_intervals_find(watch->excuses, span, discount_excused, look);
    discount_queued(&block->uses, look, queue);
    if (!cm_marks_next(&look->counted, &span, &(cm_span){0})) {
        cm_marks_free(&look->counted);
        return false;
    }
    cm_list_append(&watch->looks, &look->link);
    watch->look_count++;
    return true;
}

void cm_watch_end_look(cm_watch *watch, cm_look *look, const void *bytes)
{
    for (cm_span rest = look->span, run; bytes && cm_marks_next(&look->counted, &rest, &run);) {
        const uint8_t *seen = (const uint8_t *)bytes + (run.start - look->span.start);
        watch->finding = cm_min(watch->finding, cm_reference_update(&watch->reference, run, seen));
    }
    cm_marks_free(&look->counted);
    cm_list_remove(&look->link);
    watch->look_count--;
}

void cm_watch_catch_up(cm_block *block)
{
    cm_watch *watch = block->watch;
    for (cm_link *link = watch->looks.next, *next; link != &watch->looks; link = next) {
        cm_look *look = CM_OWNER(link, cm_look, link);
        next = link->next;
        if (look->copy && cm_uses_are_done(&look->copy->uses))
            end_queued_look(watch, look, true);
    }
    for (uint32_t i = block->uses.count; i-- > 0;)
        if (cm_use_writes(&block->uses.items[i]) &&
            cm_fence_test(block->uses.items[i].fence, false, &(bool){false}) != CM_OK)
            return; /* what is not known to have finished stays excused */
}
