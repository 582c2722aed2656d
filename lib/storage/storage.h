/* A handle (count, name, window) points to a storage (size, records, two sides), and a swap
 * exchanges storages. A storage's lock guards it and the mutable parts of its handles. */
#ifndef CM_STORAGE_STORAGE_H
#define CM_STORAGE_STORAGE_H

#include "base/error.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "memory/block.h"
#include "storage/traffic.h"
#include "track/ranges.h"

typedef struct cm_storage cm_storage;

struct cm_buffer {
    atomic_long references;
    cm_buffer *root; /* itself, unless it is a view */
    cm_link views;   /* a root's list, or a view's place in it */
    cm_span window;  /* a view's */
    /* The rest is the root's. */
    _Atomic(cm_storage *) storage;
    cm_traffic traffic;
    cm_block *skipped; /* the tally of skipped indices, once one is needed */
    char name[];
};

/* An open access. */
typedef struct cm_open {
    cm_grid bytes;
    cm_queue queue; /* on the device */
    uint64_t ticket;
    void *original; /* checking mode's copy of what a read access saw */
    uint8_t side, intent;
} cm_open;

struct cm_storage {
    cm_mutex lock;
    cm_link in_pool;
    uint64_t last_ticket;
    /* The rest is zero while the storage is unused. */
    cm_buffer *owner;
    cm_ranges ranges; /* with the size */
    size_t capacity;
    cm_block *host_block, *device_block; /* a single copy has only the first */
    cm_open *opens;                      /* first_open, until there are more */
    cm_open first_open;
    uint32_t open_count, open_capacity;
    cm_free_fn *on_free;
    void *user;
    int device;
    uint8_t flags;
    uint8_t exposed; /* a set of sides */
    bool orphaned;   /* only open accesses keep it */
};

static inline bool cm_checking(void)
{
    return cm_settings[CM_SETTING_CHECK];
}

static inline cm_side cm_other(cm_side side)
{
    return side == CM_HOST ? CM_DEVICE : CM_HOST;
}

static inline bool cm_is_single_copy(const cm_storage *storage)
{
    return storage->flags & CM_BUFFER_SINGLE_COPY;
}

static inline cm_block **cm_slot(cm_storage *storage, cm_side side)
{
    return side == CM_HOST || cm_is_single_copy(storage) ? &storage->host_block
                                                         : &storage->device_block;
}

static inline cm_block *cm_side_block(cm_storage *storage, cm_side side)
{
    return *cm_slot(storage, side);
}

/* The same, but with a single copy counted only once, as the host's. */
static inline cm_block *cm_own_block(const cm_storage *storage, cm_side side)
{
    return side == CM_HOST ? storage->host_block : storage->device_block;
}

static inline char *cm_side_address(cm_storage *storage, cm_side side)
{
    const cm_place *place = &cm_side_block(storage, side)->place;
    return side == CM_HOST ? place->address : place->mapped;
}

static inline bool cm_is_exposed(const cm_storage *storage, cm_side side)
{
    return storage->exposed & (cm_is_single_copy(storage) ? CM_HOST | CM_DEVICE : side);
}

static inline cm_span cm_whole(const cm_storage *storage)
{
    return (cm_span){0, storage->ranges.size};
}

static inline cm_span cm_window(const cm_buffer *buffer, const cm_storage *storage)
{
    return buffer->root == buffer ? cm_whole(storage) : buffer->window;
}

static inline const char *cm_name_of(const cm_buffer *buffer)
{
    return buffer ? buffer->root->name : NULL;
}

static inline cm_status cm_require_buffer(const cm_buffer *buffer)
{
    CM_TRY(cm_require(buffer));
    if (cm_checking() && buffer->references <= 0)
        return cm_fail(CM_ERROR_CHECK, "the buffer was already freed");
    return CM_OK;
}

#endif
