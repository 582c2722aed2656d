#include "base/heap.h"

#include "base/error.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>

static void *noting_failure(void *memory, size_t size)
{
    if (!memory)
        cm_note_cause(0, "out of host memory for %zu bytes of records", size);
    return memory;
}

void *cm_reallocate(void *memory, size_t size)
{
    return noting_failure(cm_fault() ? NULL : realloc(memory, size), size);
}

void *cm_allocate_zeroed(size_t size)
{
    return noting_failure(cm_fault() ? NULL : calloc(1, size), size);
}

void *cm_allocate_lines(size_t size)
{
    size = cm_round_up(size, CM_CACHE_LINE);
    void *memory = noting_failure(cm_fault() ? NULL : aligned_alloc(CM_CACHE_LINE, size), size);
    return memory ? memset(memory, 0, size) : NULL;
}

bool cm_array_grow(void *items, size_t *capacity, size_t count, size_t item_size)
{
    size_t wanted = cm_max(cm_max(count, 2 * *capacity), 8);
    void *memory;
    memcpy(&memory, items, sizeof memory);
    if (!(memory = cm_reallocate(memory, wanted * item_size)))
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}
