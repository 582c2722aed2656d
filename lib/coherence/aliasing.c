#include "coherence/aliasing.h"

#include "base/heap.h"
#include "storage/conflicts.h"
#include "storage/current.h"

#include <string.h>

bool cm_storage_aliases(cm_storage *storage, cm_side side, cm_span span, cm_span addresses)
{
    if (side == CM_EITHER_SIDE)
        return cm_storage_aliases(storage, CM_HOST, span, addresses) ||
               cm_storage_aliases(storage, CM_DEVICE, span, addresses);
    const cm_block *block = cm_side_block(storage, side);
    return block && cm_span_overlaps(cm_place_addresses(&block->place, span), addresses);
}

bool cm_part_aliases(const cm_part *part, cm_span addresses)
{
    cm_storage *storage = part->storage;
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++)
        if (cm_storage_aliases(storage, side, part->shape.bounds, addresses) &&
            cm_ranges_find(&storage->ranges, part->shape.bounds, cm_current_on(storage, side)))
            return true;
    return part->list_storage &&
           cm_storage_aliases(part->list_storage, CM_EITHER_SIDE, part->list_span, addresses);
}

cm_span cm_host_list_addresses(const cm_shape *shape)
{
    uintptr_t start = shape->list.unchecked ? 0 : (uintptr_t)shape->list.indices;
    return (cm_span){start, start ? start + shape->grid.rows * shape->list.size : 0};
}

cm_status cm_host_list_copy(cm_shape *shape, void **copy)
{
    size_t size = cm_span_size(cm_host_list_addresses(shape));
    if (!(*copy = cm_reallocate(NULL, size)))
        return CM_ERROR_HOST_MEMORY;
    shape->list.indices = memcpy(*copy, shape->list.indices, size);
    return CM_OK;
}
