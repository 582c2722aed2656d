/* The caller's own memory: pageable, pinned or on a device, and not always aligned. */
#include "world.h"

caller_memory caller_make(const cell *cells, size_t size, int device, cm_stream stream,
                          bool pinned_in_stream_order)
{
    const cm_memory_kind kinds[] = {CM_MEMORY_PAGEABLE, CM_MEMORY_PINNED, CM_MEMORY_DEVICE};
    const char *const names[] = {"pageable", "pinned", "device"};
    const size_t choice = below(COUNT_OF(kinds));
    const size_t shift = one_in(4) ? below(16) : 0;
    caller_memory made = {.size = size, .kind = kinds[choice], .use = {CM_HOST, .stream = stream}};
    made.data = (uint8_t *)scratch_take(made.kind, device, size + shift) + shift;
    if (made.kind == CM_MEMORY_DEVICE || (made.kind == CM_MEMORY_PINNED && pinned_in_stream_order))
        made.use.side = CM_DEVICE;
    journal("%zu bytes of %s memory", size, names[choice]);
    probe_side(made.use, made.data, size, NULL, cells);
    return made;
}

/* Overwrites the memory as early as the contract allows. `expected` may be NULL. */
void caller_check_and_reuse(const caller_memory *memory, const cell *expected)
{
    probe_side(memory->use, memory->data, memory->size, expected, random_cells(memory->size));
}
