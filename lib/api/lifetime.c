/* Making buffers and views, and counting their references. */
#include "base/heap.h"
#include "base/totals.h"
#include "coherence/call.h"
#include "coherence/ensure.h"
#include "coherence/stable.h"
#include "coherence/write_back.h"
#include "geometry/region.h"
#include "memory/budget.h"
#include "memory/sources.h"
#include "runtime/runtime.h"
#include "spill/spill.h"
#include "storage/handles.h"
#include "storage/life.h"
#include "storage/sharing.h"
#include "storage/sides.h"
#include "transfer/devices.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALL_FLAGS = 2 * CM_BUFFER_RESIDENT - 1,
    PINNING_FLAGS = CM_BUFFER_WRITE_COMBINED | CM_BUFFER_SINGLE_COPY | CM_BUFFER_PIN_WRAPPED,
};

static const cm_buffer_options defaults;

static const char *name_in(const cm_buffer_options *options)
{
    return options && options->name ? options->name : "";
}

static cm_status read_options(const cm_buffer_options *options, size_t size, int *device)
{
    CM_TRY(cm_require_zeros(options->reserved, sizeof options->reserved / sizeof(uint64_t)));
    CM_TRY(cm_require_size(size));
    if (options->flags & ~ALL_FLAGS)
        return cm_fail(CM_ERROR_INVALID, "flags 0x%x are unknown", options->flags & ~ALL_FLAGS);
    if (options->flags & CM_BUFFER_PAGEABLE && options->flags & PINNING_FLAGS)
        return cm_fail(CM_ERROR_INVALID, "CM_BUFFER_PAGEABLE contradicts a flag that pins");
    CM_TRY(cm_require_name(name_in(options)));
    if (!(options->flags & CM_BUFFER_ON_DEVICE) && options->device != 0 &&
        options->device != CM_CURRENT_DEVICE)
        return cm_fail(CM_ERROR_INVALID, "device %d is named without CM_BUFFER_ON_DEVICE",
                       options->device);
    *device = options->flags & CM_BUFFER_ON_DEVICE ? options->device : CM_CURRENT_DEVICE;
    CM_TRY(cm_runtime_device(device));
    cm_spill_start();
    return CM_OK;
}

static void drop(cm_buffer *buffer);

/* No other thread knows the buffer yet, so it needs no lock. */
static cm_status finish(cm_buffer *buffer, cm_status status, cm_buffer **out)
{
    cm_storage *storage = buffer->storage;
    size_t size = storage->ranges.size;
    if (status == CM_OK && !cm_side_block(storage, CM_DEVICE) &&
        (cm_is_single_copy(storage) || !(storage->flags & CM_BUFFER_LAZY_DEVICE)))
        status = cm_spilling() ? cm_spill_provide(storage) : cm_side_provide(storage);
    if (status != CM_OK) {
        drop(buffer);
        return status;
    }
    cm_traffic_sized(&buffer->traffic, size);
    *out = buffer;
    return CM_OK;
}

static cm_status create(size_t size, const cm_buffer_options *options, cm_buffer **out)
{
    int device;
    cm_buffer *buffer;
    CM_TRY(cm_require(out));
    CM_TRY(read_options(options, size, &device));
    CM_TRY(cm_storage_create(name_in(options), size, device, options->flags, &buffer));
    return finish(buffer, CM_OK, out);
}

cm_status cm_buffer_create(size_t size, const cm_buffer_options *options, cm_buffer **out)
{
    return cm_blame(create(size, options ? options : &defaults, out), __func__, name_in(options));
}

static cm_status create_stable(size_t size, size_t max_size, const cm_buffer_options *options,
                               cm_buffer **out)
{
    int device;
    cm_buffer *buffer;
    CM_TRY(cm_require(out));
    CM_TRY(read_options(options, size, &device));
    CM_TRY(cm_require_size(max_size));
    if (options->flags & (CM_BUFFER_LAZY_DEVICE | CM_BUFFER_SINGLE_COPY))
        return cm_fail(CM_ERROR_INVALID, "a stable buffer cannot have %s",
                       options->flags & CM_BUFFER_SINGLE_COPY ? "CM_BUFFER_SINGLE_COPY"
                                                              : "CM_BUFFER_LAZY_DEVICE");
    CM_TRY(cm_storage_create(name_in(options), size, device, options->flags, &buffer));
    return finish(buffer, cm_stable_provide(buffer->storage, max_size), out);
}

cm_status cm_buffer_create_stable(size_t size, size_t max_size, const cm_buffer_options *options,
                                  cm_buffer **out)
{
    return cm_blame(create_stable(size, max_size, options ? options : &defaults, out), __func__,
                    name_in(options));
}

static cm_status attach(cm_storage *storage, cm_side side, void *memory)
{
    bool single = cm_is_single_copy(storage);
    size_t size = storage->ranges.size;
    CM_TRY(cm_block_wrap(side, storage->device, memory, size,
                         single || storage->flags & CM_BUFFER_PIN_WRAPPED, cm_slot(storage, side)));
    const cm_place *place = &cm_side_block(storage, side)->place;
    CM_TRY(cm_side_require_mapped(storage, cm_side_block(storage, side)));
    if (side == CM_DEVICE && place->device != storage->device) {
        if (storage->flags & CM_BUFFER_ON_DEVICE)
            return cm_fail(CM_ERROR_INVALID, "the memory is on device %d, not on device %d",
                           place->device, storage->device);
        storage->device = place->device;
    }
    CM_TRY(side == CM_DEVICE ? cm_device_prepare(storage->device) : CM_OK);
    CM_TRY(cm_sharing_prepare(storage));
    storage->exposed = (uint8_t)side;
    cm_validity_change(storage, side, cm_whole(storage), CM_BECOMES_NEWER);
    return cm_sharing_join(storage, side);
}

static cm_status wrap(cm_side side, void *memory, size_t size, const cm_buffer_options *options,
                      cm_buffer **out)
{
    int device;
    cm_buffer *buffer;
    CM_TRY(cm_require(out));
    CM_TRY(cm_require_side(side));
    CM_TRY(size > 0 ? cm_require(memory) : CM_OK);
    CM_TRY(read_options(options, size, &device));
    if (options->flags & (side == CM_HOST ? CM_BUFFER_WRITE_COMBINED : CM_BUFFER_SINGLE_COPY))
        return cm_fail(CM_ERROR_INVALID, "wrapped %s memory cannot be %s", cm_side_name(side),
                       side == CM_HOST ? "write-combined" : "a single copy");
    CM_TRY(cm_storage_create(name_in(options), size, device, options->flags, &buffer));
    return finish(buffer, attach(buffer->storage, side, memory), out);
}

cm_status cm_buffer_wrap(cm_side side, void *memory, size_t size, cm_free_fn *on_free, void *user,
                         const cm_buffer_options *options, cm_buffer **out)
{
    cm_owner *owner = on_free ? cm_reallocate(NULL, sizeof *owner) : NULL;
    cm_status status = on_free && !owner
                           ? CM_ERROR_HOST_MEMORY
                           : wrap(side, memory, size, options ? options : &defaults, out);
    if (status == CM_OK && owner) {
        *owner = (cm_owner){on_free, user};
        cm_side_block((*out)->storage, side)->owner = owner;
    } else {
        free(owner);
    }
    return cm_blame(status, __func__, name_in(options));
}

static cm_status make_view(cm_buffer *root, const cm_shape *range, cm_buffer **out)
{
    CM_TRY(cm_require(out));
    CM_TRY(cm_require_contiguous(range));
    cm_buffer *view = cm_handle_create_view(root, range->bounds);
    if (!view)
        return CM_ERROR_HOST_MEMORY;
    cm_buffer_incref(root);
    cm_total_add(CM_COUNT_LIVE_BUFFERS, 1);
    *out = view;
    return CM_OK;
}

cm_status cm_buffer_view(cm_buffer *parent, cm_region range, cm_buffer **out)
{
    cm_call call;
    cm_call_init(&call, parent, &range, NULL);
    while (cm_call_attempt(&call))
        call.status = make_view(parent->root, &call.parts[0].shape, out);
    return cm_call_end(&call, __func__);
}

cm_buffer *cm_buffer_incref(cm_buffer *buffer)
{
    if (cm_is_usable(buffer, __func__))
        atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

static void drop(cm_buffer *buffer)
{
    if (--buffer->references > 0)
        return;
    cm_total_subtract(CM_COUNT_LIVE_BUFFERS, 1);
    cm_buffer *root = buffer->root;
    cm_storage *storage = cm_lock(buffer);
    if (buffer == root) {
        storage->orphaned = true;
        bool is_over = cm_write_back_is_due(storage) || cm_storage_is_over(storage);
        cm_unlock(storage);
        if (is_over)
            cm_end_orphan(storage);
        return;
    }
    cm_intervals_remove(&root->views, cm_view_window(buffer));
    cm_unlock(storage);
    /* Before its root, so that a quarantined view can still tell its name. */
    cm_handle_free(buffer);
    drop(root);
}

void cm_buffer_decref(cm_buffer *buffer)
{
    if (cm_is_usable(buffer, __func__))
        drop(buffer);
}
