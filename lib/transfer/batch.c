#include "transfer/batch.h"

#include "base/error.h"
#include "transfer/devices.h"
#include "transfer/scratch.h"

#include <string.h>

/* Beyond either of these, a window is better off with a copy or a launch of its own. */
#define LARGEST_LISTED (512 * CM_KIB)
#define MOST_LISTED_ROWS 256

#define LARGEST_PIECE (16 * CM_KIB) /* what one thread block has in flight */
#define CAPACITY 4096
#define STAGED_BYTES (3 * CM_MIB)
#define VECTOR 16

typedef struct batch_memory {
    cm_piece pieces[CAPACITY];
    /* Only if one end is pageable: the same pieces with `bytes` as that end. */
    cm_piece staged[CAPACITY];
    char bytes[STAGED_BYTES + LARGEST_PIECE + CAPACITY * VECTOR];
} batch_memory;

static bool is_staged(const cm_route *route)
{
    return !route->target->place.mapped || !route->source->place.mapped;
}

static bool can_list(const cm_operand *operand, int device)
{
    return !cm_shape_has_device_list(&operand->shape) &&
           (cm_place_is_host(&operand->place) || cm_device_reaches(device, &operand->place));
}

cm_batch cm_batch_begin(const cm_route *route)
{
    cm_batch batch = {.route = *route};
    if (!cm_route_is_for_cpu(route)) {
        int device = cm_route_device(route);
        batch.listable = can_list(route->target, device) && can_list(route->source, device);
    } else if (route->queue && !cm_shape_has_device_list(&route->target->shape)) {
        batch.status = cm_queue_synchronize(route->queue); /* once, not for each window */
        batch.route.queue = NULL;
    }
    return batch;
}

static cm_status launch(const cm_batch *batch, char *target, const char *source, size_t list_offset)
{
    const cm_route *route = &batch->route;
    const void *list = batch->block->place.mapped + list_offset;
    cm_queue queue;
    CM_TRY(cm_detour_begin(route->queue, cm_route_device(route), &queue));
    cm_pieces pieces = {target, source, list, batch->count, batch->bytes};
    return cm_detour_end(route->queue, &queue, cm_backend->copy_pieces(&queue, &pieces));
}

static cm_status launch_staged(const cm_batch *batch)
{
    const cm_place *target = &batch->route.target->place, *source = &batch->route.source->place;
    batch_memory *memory = (void *)batch->block->place.address;
    bool uploads = target->mapped;
    for (size_t i = 0, offset = 0; i < batch->count; offset += memory->pieces[i++].size) {
        cm_piece piece = memory->pieces[i];
        offset += ((uploads ? piece.target : piece.source) - offset) % VECTOR;
        if (uploads)
            memcpy(memory->bytes + offset, source->address + piece.source, piece.size);
        *(uploads ? &piece.source : &piece.target) = offset;
        memory->staged[i] = piece;
    }

    char *bytes = batch->block->place.mapped + offsetof(batch_memory, bytes);
    if (uploads)
        return launch(batch, target->mapped, bytes, offsetof(batch_memory, staged));
    CM_TRY(launch(batch, bytes, source->mapped, offsetof(batch_memory, staged)));
    CM_TRY(cm_queue_synchronize(batch->route.queue));
    for (size_t i = 0; i < batch->count; i++)
        memcpy(target->address + memory->pieces[i].target, memory->bytes + memory->staged[i].target,
               memory->pieces[i].size);
    return CM_OK;
}

static void flush(cm_batch *batch)
{
    const cm_route *route = &batch->route;
    if (batch->count > 0 && batch->status == CM_OK)
        batch->status = is_staged(route) ? launch_staged(batch)
                                         : launch(batch, route->target->place.mapped,
                                                  route->source->place.mapped, 0);
    batch->status = cm_scratch_give(batch->block, route->queue, batch->status);
    batch->block = NULL;
    batch->count = batch->bytes = 0;
}

static void list(cm_batch *batch, cm_span window)
{
    const cm_route *route = &batch->route;
    bool staged = is_staged(route);
    while (window.start < window.end && batch->status == CM_OK) {
        if (!batch->block)
            batch->block =
                cm_scratch_take(route->queue->device,
                                staged ? sizeof(batch_memory) : offsetof(batch_memory, staged));
        if (!batch->block) {
            batch->listable = false;
            batch->status = cm_move(route, window);
            return;
        }
        cm_span part = {window.start, cm_min(window.start + LARGEST_PIECE, window.end)};
        cm_piece piece;
        if (cm_next_piece(&route->target->shape, &route->source->shape, &part, &piece)) {
            ((cm_piece *)(void *)batch->block->place.address)[batch->count++] = piece;
            batch->bytes += piece.size;
        }
        window.start = part.start;
        if (batch->count == CAPACITY || (staged && batch->bytes >= STAGED_BYTES))
            flush(batch);
    }
}

bool cm_batch_add(cm_batch *batch, cm_span window)
{
    const cm_route *route = &batch->route;
    size_t size = cm_span_size(window);
    size_t width = cm_min(route->target->shape.grid.width, route->source->shape.grid.width);
    if (batch->status != CM_OK || size == 0)
        return batch->status == CM_OK;

    if (!batch->listable || size > LARGEST_LISTED || size > MOST_LISTED_ROWS * width) {
        batch->status = cm_move(route, window);
    } else if (!batch->block && batch->first.end == 0) {
        batch->first = window;
    } else {
        list(batch, batch->first);
        batch->first = (cm_span){0, 0};
        list(batch, window);
    }
    return batch->status == CM_OK;
}

cm_status cm_batch_finish(cm_batch *batch)
{
    if (batch->first.end > 0 && batch->status == CM_OK)
        batch->status = cm_move(&batch->route, batch->first);
    flush(batch);
    return batch->status;
}
