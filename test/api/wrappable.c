#include "wrappable.h"

#include <suite.h>

typedef struct holder {
    cm_buffer *buffer;
    cm_access access;
} holder;

static void let_go(void *thing)
{
    holder *held = thing;
    assert_ok(cm_release(&held->access));
    cm_buffer_decref(held->buffer);
    free(held);
}

uint8_t *new_wrappable(cm_memory_kind kind, const void *bytes, size_t size)
{
    if (on_gpu() || kind == CM_MEMORY_PAGEABLE)
        return new_copy(kind, bytes, size);
    holder *held = own(OWNED_MEMORY, calloc(1, sizeof *held), let_go);
    held->buffer = disown(new_buffer(size));
    assert_ok(acquire_on(held->buffer, kind == CM_MEMORY_PINNED ? CM_HOST : CM_DEVICE, cm_all(),
                         CM_OVERWRITE, NULL, &held->access));
    assert_ok(cm_stream_synchronize(NULL));
    return memcpy(held->access.data, bytes, size);
}
