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
#define FIRST_LAUNCH (512 * CM_KIB) /* the bus should not idle while the list grows */
#define STAGED_BYTES (3 * CM_MIB)
#define VECTOR 16

typedef struct batch_memory {
    cm_piece pieces[CAPACITY];
    /* Only if one end is pageable: the same pieces with `bytes` as that end. */
    cm_piece staged[CAPACITY];
    char bytes[STAGED_BYTES + LARGEST_PIECE + CAPACITY * VECTOR];
} batch_memory;

static batch_memory *memory_of(const cm_batch *batch)
{
    return (void *)batch->block->place.address;
}

static void reset(cm_batch *batch)
{
    batch->block = NULL;
    batch->pieces.bytes = 0;
    batch->next = batch->pieces.few;
    batch->end = batch->next + (batch->staged ? 1 : CM_FEW_PIECES);
}

static bool can_list(const cm_operand *operand, int device)
{
    return !cm_shape_has_device_list(&operand->shape) &&
           (cm_place_is_host(&operand->place) || cm_device_reaches(device, &operand->place));
}

void cm_batch_begin(cm_batch *batch, const cm_route *route)
{
    const cm_operand *target = route->target, *source = route->source;
    batch->route = *route;
    batch->status = CM_OK;
    batch->staged = cm_is_pageable(target) || cm_is_pageable(source);
    batch->dense = cm_shape_is_dense(&target->shape) && cm_shape_is_dense(&source->shape);
    batch->listable = false;
    batch->rows = 0;
    batch->most_bytes = FIRST_LAUNCH;
    reset(batch);
    if (!cm_route_is_for_cpu(route)) {
        int device = cm_route_device(route);
        batch->listable = can_list(target, device) && can_list(source, device);
    } else if (route->queue && !cm_shape_has_device_list(&target->shape)) {
        batch->status = cm_queue_synchronize(route->queue); /* once, not for each window */
        batch->route.queue = NULL;
    }
}

static cm_status launch(cm_batch *batch, char *target, const char *source, size_t list_offset)
{
    const cm_route *route = &batch->route;
    batch->pieces.target = target;
    batch->pieces.source = source;
    batch->pieces.list = batch->block ? (void *)(batch->block->place.mapped + list_offset) : NULL;
    cm_queue queue;
    CM_TRY(cm_detour_begin(route->queue, cm_route_device(route), &queue));
    return cm_detour_end(route->queue, &queue, cm_backend->copy_pieces(&queue, &batch->pieces));
}

static cm_status launch_staged(cm_batch *batch)
{
    const cm_place *target = &batch->route.target->place, *source = &batch->route.source->place;
    batch_memory *memory = memory_of(batch);
    size_t count = batch->pieces.count;
    bool uploads = target->mapped;
    for (size_t i = 0, offset = 0; i < count; offset += memory->pieces[i++].size) {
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
    for (size_t i = 0; i < count; i++)
        memcpy(target->address + memory->pieces[i].target, memory->bytes + memory->staged[i].target,
               memory->pieces[i].size);
    return CM_OK;
}

/* A launch takes as long as several copies. */
static cm_status copy_without_list(const cm_batch *batch, const cm_piece *pieces, size_t count)
{
    const cm_route *route = &batch->route;
    const cm_place *to = &route->target->place, *from = &route->source->place;
    if (count > 1 && !batch->staged && cm_place_is_host(to) != cm_place_is_host(from))
        return cm_backend->copy_several(route->queue, to->address, from->address, pieces, count);
    for (const cm_piece *piece = pieces; piece < pieces + count; piece++) {
        cm_operand target = {*to,
                             cm_shape_of((cm_span){piece->target, piece->target + piece->size})};
        cm_operand source = {*from,
                             cm_shape_of((cm_span){piece->source, piece->source + piece->size})};
        CM_TRY(
            cm_move(&(cm_route){&target, &source, NULL, route->queue}, (cm_span){0, piece->size}));
    }
    return CM_OK;
}

static cm_status send(cm_batch *batch)
{
    const cm_route *route = &batch->route;
    size_t count =
        (size_t)(batch->next - (batch->block ? memory_of(batch)->pieces : batch->pieces.few));
    batch->pieces.count = count;
    if (!batch->block && (batch->staged || count <= CM_SEVERAL))
        return copy_without_list(batch, batch->pieces.few, count);
    return batch->staged
               ? launch_staged(batch)
               : launch(batch, route->target->place.mapped, route->source->place.mapped, 0);
}

static void flush(cm_batch *batch)
{
    if (batch->status == CM_OK)
        batch->status = send(batch);
    batch->status = cm_scratch_give(batch->block, batch->route.queue, batch->status);
    reset(batch);
}

/* Moves the list to scratch memory. It sends it instead if it is due, or no memory can be had. */
static void make_room(cm_batch *batch)
{
    size_t size = batch->staged ? sizeof(batch_memory) : offsetof(batch_memory, staged);
    if (batch->block || batch->pieces.bytes >= batch->most_bytes ||
        !(batch->block = cm_scratch_take(batch->route.queue, size))) {
        flush(batch);
        batch->most_bytes =
            cm_min(4 * batch->most_bytes, batch->staged ? STAGED_BYTES : CM_MAX_SIZE);
        return;
    }
    size_t count = (size_t)(batch->next - batch->pieces.few);
    cm_piece *list = memcpy(memory_of(batch)->pieces, batch->pieces.few, count * sizeof *list);
    batch->next = list + count;
    batch->end = list + CAPACITY;
}

static inline void list(cm_batch *batch, size_t target, size_t source, size_t size)
{
    for (size_t done = 0; done < size; done += LARGEST_PIECE) {
        if (batch->next == batch->end || batch->pieces.bytes >= batch->most_bytes)
            make_room(batch);
        size_t part = cm_min(LARGEST_PIECE, size - done);
        *batch->next++ = (cm_piece){target + done, source + done, part};
        batch->pieces.bytes += part;
    }
}

static void list_first_rows(cm_batch *batch)
{
    for (const cm_piece *row = batch->first; row < batch->first + CM_SEVERAL; row++)
        list(batch, row->target, row->source, row->size);
}

static inline void add_row(cm_batch *batch, size_t target, size_t source, size_t size)
{
    size_t number = batch->rows++;
    if (number < CM_SEVERAL) {
        batch->first[number] = (cm_piece){target, source, size};
        return;
    }
    if (number == CM_SEVERAL)
        list_first_rows(batch);
    list(batch, target, source, size);
}

bool cm_batch_add(cm_batch *batch, cm_span window)
{
    const cm_shape *target = &batch->route.target->shape, *source = &batch->route.source->shape;
    size_t size = cm_span_size(window);
    if (batch->status != CM_OK || size == 0)
        return batch->status == CM_OK;

    if (!batch->listable || size > LARGEST_LISTED ||
        size > MOST_LISTED_ROWS * cm_min(target->grid.width, source->grid.width))
        batch->status = cm_move(&batch->route, window);
    else if (batch->dense)
        add_row(batch, target->grid.offset + window.start, source->grid.offset + window.start,
                size);
    else
        for (cm_piece row; cm_next_piece(target, source, &window, &row);)
            add_row(batch, row.target, row.source, row.size);
    return batch->status == CM_OK;
}

cm_status cm_batch_finish(cm_batch *batch)
{
    if (batch->rows > CM_SEVERAL)
        flush(batch);
    else if (batch->status == CM_OK)
        batch->status = copy_without_list(batch, batch->first, batch->rows);
    return batch->status;
}
