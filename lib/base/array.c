#include "base/array.h"

#include "base/sizes.h"

#include <string.h>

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
