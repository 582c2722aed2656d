/* What a buffer is made of. The program holds a *handle*: references, a name, counters, and for a
 * view a window. The contents are its *storage*: the size, the two sides, and which bytes are
 * current where. A swap exchanges the storages of two handles.
 *
 * The lock guards all of it but the atomic fields. An operation that is under way may read the
 * blocks of the sides that it uses without the lock, and the storage's size, capacity and exposure
 * too. */
#ifndef CM_STORAGE_STORAGE_H
#define CM_STORAGE_STORAGE_H

#include "base/error.h"
#include "base/fork.h"
#include "base/heap.h"
#include "base/settings.h"
#include "geometry/intervals.h"
#include "memory/deferred.h"
#include "memory/slab.h"
#include "storage/ranges.h"
#include "storage/traffic.h"

#include <stdatomic.h>

#define CM_NO_SIDE ((cm_side)0)

typedef struct cm_storage cm_storage;

struct cm_buffer {
    cm_buffer *root; /* itself, unless it is a view */
    atomic_long references;

    /* The rest is the root's. */
    cm_storage *storage;
    atomic_size_t size; /* these two repeat the storage's, to be read without the lock */
    atomic_int device;
    cm_interval *views;
    cm_block *skip_count; /* where kernels count skipped indices, once one has had to */
    cm_traffic traffic;
    char name[];
};

/* Open accesses are kept apart by what they do, since each rule looks at only some of them. */
enum {
    CM_KINDS_OF_ACCESSES = 3
};

/* What a launch touches comes first. */
struct cm_storage {
    cm_block *host_block, *device_block; /* a single copy has only the first */
    cm_link uses;                        /* of operations that are under way, or waiting */
    uint32_t access_count;
    int device;
    uint8_t flags;
    uint8_t exposed;  /* a set of sides */
    bool may_share;   /* see sharing.h */
    bool is_fresh;    /* nothing has used the device block, so another may take its place */
    bool has_spilled; /* it lives on the device, but bytes that were current there may not be */
    bool has_shrunk;  /* while it was exposed */
    bool is_dropped;  /* its handle has no references left */
    bool is_ending;   /* some thread has taken that on */
    uint16_t read_period,
        writes_since_read; /* see scalars.h; in accesses that write on the device */
    cm_ranges ranges;      /* with the size */
    cm_interval *accesses[CM_KINDS_OF_ACCESSES];

    cm_buffer *owner;
    size_t capacity;
    cm_link link;            /* among all storages, or among those whose end was put off */
    cm_storage *next_ending; /* in a release's list of those that it must end */
    cm_block *list_error;    /* where kernels note a bad index buffer, once one has had to */
    uint64_t scalar;         /* the number of the sending that has its latest write, or 0 */
    struct cm_exposure *exposures;
    struct cm_forecast *forecast;
    struct cm_watch *watches; /* checking mode's */
    uint8_t zeroed_sides;     /* by the operation that is being described */
    bool was_read;            /* as a scalar */
    bool has_lost_writes;     /* its wrapped memory could not be brought up to date */
    _Atomic uint32_t tag;     /* see cm_buffer_set_tag() */
};

static inline bool cm_checking(void)
{
    return cm_settings[CM_SETTING_CHECK];
}

/* ---- Handles. These need no lock. ---- */

/* A view keeps its window where a root has its name. */
static inline cm_interval *cm_view_window(const cm_buffer *view)
{
    return (cm_interval *)(void *)view->name;
}

/* The bytes of the storage that the handle stands for. */
static inline cm_span cm_window(const cm_buffer *buffer)
{
    if (buffer->root != buffer)
        return cm_view_window(buffer)->span;
    return (cm_span){0, atomic_load_explicit(&buffer->size, memory_order_relaxed)};
}

static inline const char *cm_name_of(const cm_buffer *buffer)
{
    return buffer ? buffer->root->name : NULL;
}

/* cm_publish() for a call on two buffers. */
static inline cm_status cm_publish_for_two(cm_status status, const char *function,
                                           const cm_buffer *first, const cm_buffer *second)
{
    if (status != CM_OK)
        cm_publish_error(function, first ? cm_name_of(first) : "", cm_name_of(second));
    return status;
}

/* Only checking mode keeps freed handles, so only there can one have no references. */
static inline cm_status cm_require_buffer(const cm_buffer *buffer)
{
    CM_TRY(cm_require(buffer));
    CM_TRY(cm_require_no_fork());
    return buffer->references > 0 ? CM_OK : cm_fail(CM_ERROR_CHECK, "the buffer was already freed");
}

static inline cm_status cm_require_root(const cm_buffer *buffer)
{
    if (buffer->root != buffer)
        return cm_fail(CM_ERROR_UNSUPPORTED, "this call is for the parent, not for a view");
    return CM_OK;
}

void cm_print_unusable(const cm_buffer *buffer, const char *function);

/* For calls with no status: false for NULL, in a forked child, and for a freed buffer, which it
 * reports. It is inline because nvcc copies each array of a lambda many times for one launch. */
static inline bool cm_is_usable(const cm_buffer *buffer, const char *function)
{
    if (!buffer || cm_forked)
        return false;
    if (cm_require_buffer(buffer) == CM_OK)
        return true;
    cm_print_unusable(buffer, function);
    return false;
}

/* ---- Sides ---- */

static inline cm_side cm_other(cm_side side)
{
    return side == CM_HOST ? CM_DEVICE : CM_HOST;
}

static inline cm_span cm_whole(const cm_storage *storage)
{
    return (cm_span){0, storage->ranges.size};
}

static inline bool cm_is_single_copy(const cm_storage *storage)
{
    return storage->flags & CM_BUFFER_SINGLE_COPY;
}

static inline bool cm_is_host_memory(const cm_storage *storage, cm_side side)
{
    return side == CM_HOST || cm_is_single_copy(storage);
}

static inline cm_block **cm_side_slot(cm_storage *storage, cm_side side)
{
    return cm_is_host_memory(storage, side) ? &storage->host_block : &storage->device_block;
}

/* NULL if the side has no memory. */
static inline cm_block *cm_side_block(const cm_storage *storage, cm_side side)
{
    return cm_is_host_memory(storage, side) ? storage->host_block : storage->device_block;
}

/* The same, but with a single copy counted only once, as the host's. */
static inline cm_block *cm_own_block(const cm_storage *storage, cm_side side)
{
    return side == CM_HOST ? storage->host_block : storage->device_block;
}

/* The same, but NULL for a fresh block, whose pending work is all an earlier owner's. */
static inline cm_block *cm_used_block(const cm_storage *storage, cm_side side)
{
    return side == CM_DEVICE && storage->is_fresh ? NULL : cm_side_block(storage, side);
}

static inline char *cm_side_address(const cm_storage *storage, cm_side side)
{
    const cm_place *place = &cm_side_block(storage, side)->place;
    return side == CM_HOST ? place->address : place->mapped;
}

static inline bool cm_is_exposed(const cm_storage *storage, cm_side side)
{
    return storage->exposed & (cm_is_single_copy(storage) ? CM_HOST | CM_DEVICE : side);
}

/* The side that is the caller's memory, or CM_NO_SIDE. */
cm_side cm_wrapped_side(const cm_storage *storage);

/* Whether the side is the library's own and exposed: any stream may be using it. */
bool cm_has_unseen_work(const cm_storage *storage, cm_side side);

/* With the lock held: whether the program may reach its memory at any time, by a plain pointer, a
 * graph or a tensor. Work on it cannot wait in a step's list. */
static inline bool cm_is_in_reach(const cm_storage *storage)
{
    const cm_block *host = storage->host_block, *device = storage->device_block;
    return storage->exposed || (device && device->lease && cm_is_leased(device)) ||
           (host && host->lease && cm_is_leased(host));
}

static inline bool cm_is_stable(const cm_storage *storage)
{
    return storage->device_block && cm_block_is_stable(storage->device_block);
}

static inline bool cm_is_spilled(const cm_storage *storage)
{
    return storage->has_spilled && !storage->device_block;
}

/* Whether it has a device side, or would have but for the budget. */
static inline bool cm_lives_on_device(const cm_storage *storage)
{
    return cm_side_block(storage, CM_DEVICE) || storage->has_spilled;
}

/* Checking mode keeps known bytes past the end of each side. */
enum {
    CM_GUARD_BYTES = 64
};

/* How large a block `capacity` needs. */
static inline size_t cm_side_bytes(size_t capacity)
{
    return capacity + (cm_checking() ? CM_GUARD_BYTES : 0);
}

/* The same for one side. A resident buffer's is kept out of slabs, so that CUDA IPC can open it. */
static inline size_t cm_block_bytes(const cm_storage *storage, cm_side side, size_t capacity)
{
    bool is_apart = side == CM_DEVICE && storage->flags & CM_BUFFER_RESIDENT;
    return is_apart ? cm_slabs_size_apart(cm_side_bytes(capacity)) : cm_side_bytes(capacity);
}

/* ---- Which bytes are current, with the lock held ---- */

/* The states of bytes that `side` holds. An exposed side holds the unwritten ones, as zeros. */
static inline cm_states cm_current_on(const cm_storage *storage, cm_side side)
{
    return cm_only_on(side) | CM_BOTH | (cm_is_exposed(storage, side) ? CM_NOWHERE : 0);
}

/* The states of bytes that only the other side holds. */
static inline cm_states cm_stale_on(const cm_storage *storage, cm_side side)
{
    if (!storage->exposed)
        return cm_only_on(cm_other(side));
    return cm_current_on(storage, cm_other(side)) & ~cm_current_on(storage, side);
}

static inline bool cm_is_stale(const cm_storage *storage, cm_side side, cm_span span)
{
    return cm_ranges_find(&storage->ranges, span, cm_stale_on(storage, side));
}

/* Whether `span` has unwritten bytes that no side holds as zeros yet. */
static inline bool cm_lacks_zeros(const cm_storage *storage, cm_span span)
{
    return !storage->exposed && cm_ranges_find(&storage->ranges, span, CM_NOWHERE);
}

/* The state of bytes that have just been written on `side`. */
static inline cm_states cm_newer_on(const cm_storage *storage, cm_side side)
{
    return cm_is_single_copy(storage) ? CM_BOTH : cm_only_on(side);
}

/* ---- Beginning and end, with the lock held ---- */

/* A root handle with one reference, and a storage of unwritten bytes with no side; or NULL. A
 * buffer that is not `listed` is the library's own, and neither the counters nor the report show
 * it. */
cm_buffer *cm_storage_create(const char *name, size_t size, int device, unsigned flags,
                             bool listed);

/* Makes `storage` that of `buffer`; also after its size or device has changed. */
void cm_storage_attach(cm_storage *storage, cm_buffer *buffer);

/* Gives it a size within its capacity. New bytes are unwritten, which is one change of its ranges.
 */
void cm_storage_set_size(cm_storage *storage, size_t size);

/* Whether the caller must now end the storage, since nothing keeps it. Only one caller is told so.
 */
bool cm_storage_take_end(cm_storage *storage);

/* The same for a caller that cannot free memory just now: it leaves that to whoever takes it. */
void cm_storage_defer_end(cm_storage *storage);
cm_storage *cm_storage_take_deferred(void);

/* Whether that may give one. It can be read without the lock. */
extern __attribute__((visibility("hidden"))) atomic_bool cm_has_deferred_ends;

/* Frees the storage, but neither its blocks nor its handle. */
void cm_storage_destroy(cm_storage *storage);

/* Walks through the storages whose end is not due. Start with NULL. */
cm_storage *cm_storage_next(const cm_storage *storage);

#endif
