/* A handle (count, name, window) points to a storage (size, records, two sides), and a swap
 * exchanges storages. A storage's lock guards it and the mutable parts of its handles. */
#ifndef CM_STORAGE_STORAGE_H
#define CM_STORAGE_STORAGE_H

#include "base/error.h"
#include "base/fork.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "geometry/intervals.h"
#include "memory/block.h"
#include "storage/traffic.h"
#include "track/ranges.h"

typedef struct cm_storage cm_storage;

struct cm_buffer {
    cm_buffer *root; /* itself, unless it is a view */
    atomic_long references;
    /* The rest is the root's. */
    _Atomic(cm_storage *) storage;
    cm_interval *views;
    cm_traffic traffic;
    cm_block *skipped; /* the tally of skipped indices, once one is needed */
    char name[];
};

/* A view keeps its window where a root has its name. */
static inline cm_interval *cm_view_window(const cm_buffer *view)
{
    return (cm_interval *)(void *)view->name;
}

/* An open access. */
typedef struct cm_open {
    cm_grid bytes;
    cm_queue queue;              /* on the device */
    _Atomic uint64_t ticket;     /* 0 once its release has begun */
    void *original;              /* checking mode's copy of what a read access saw */
    struct cm_excuse *excuse;    /* checking mode's too */
    bool is_hidden, is_listed;   /* and these */
    struct cm_old_run *old_runs; /* see coherence/cancel.h */
    cm_states old_states;
    bool has_lost_old_bytes;
    uint8_t side;
    uint8_t intent; /* 0 while the record is unused */
} cm_open;

enum {
    CM_KINDS_OF_OPENS = 3
};

/* What a launch touches comes first. */
struct cm_storage {
    cm_mutex lock;
    _Atomic(const void *) holder; /* the set of locks that has it */
    struct cm_claim *held;        /* claims of calls that are paused, or await their turn */
    uint64_t last_ticket;
    /* The rest is zero while the storage is unused. */
    cm_block *host_block, *device_block; /* a single copy has only the first */
    uint32_t open_count;
    int device;
    uint8_t flags;
    uint8_t exposed;      /* a set of sides */
    bool orphaned;        /* only open accesses keep it */
    bool provisional;     /* nothing has used the device block, so another may take its place */
    bool has_spilled;     /* it lives on the device, but bytes that were current there may not be */
    bool is_in_transit;   /* see spill/forecast.h */
    bool has_lost_writes; /* see coherence/write_back.h */
    bool has_shrunk;      /* while it was exposed */
    atomic_bool may_share; /* see sharing.h, whose lock guards its changes */
    cm_ranges ranges;      /* with the size */
    cm_open first_open;
    cm_interval *further_opens[CM_KINDS_OF_OPENS];
    struct cm_exposure *exposures;
    cm_block *list_error; /* see skipped.h */
    cm_buffer *owner;
    size_t capacity;
    union {
        struct cm_entry_in_forecast *forecast; /* see spill/forecast.h */
        cm_storage *next_unused;
    };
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

/* The same, but NULL for a provisional block, whose uses are all an earlier owner's. */
static inline cm_block *cm_used_block(cm_storage *storage, cm_side side)
{
    return side == CM_DEVICE && storage->provisional ? NULL : cm_side_block(storage, side);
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

static inline bool cm_is_stable(const cm_storage *storage)
{
    return storage->device_block && cm_block_is_stable(storage->device_block);
}

static inline bool cm_is_spilled(const cm_storage *storage)
{
    return storage->has_spilled && !storage->device_block;
}

/* Whether it has a device side, or would have but for the budget. */
static inline bool cm_lives_on_device(cm_storage *storage)
{
    return cm_side_block(storage, CM_DEVICE) || storage->has_spilled;
}

/* Whether the device side must stay where it is for as long as the capacity does. */
static inline bool cm_keeps_address(const cm_storage *storage)
{
    return cm_is_exposed(storage, CM_DEVICE) || cm_is_stable(storage);
}

/* Half of a swap. Both storages must be locked. */
static inline void cm_attach(cm_buffer *buffer, cm_storage *storage)
{
    storage->owner = buffer;
    buffer->storage = storage;
    cm_traffic_sized(&buffer->traffic, storage->ranges.size);
}

static inline cm_span cm_whole(const cm_storage *storage)
{
    return (cm_span){0, storage->ranges.size};
}

static inline cm_span cm_window(const cm_buffer *buffer, const cm_storage *storage)
{
    return buffer->root == buffer ? cm_whole(storage) : cm_view_window(buffer)->span;
}

static inline const char *cm_name_of(const cm_buffer *buffer)
{
    return buffer ? buffer->root->name : NULL;
}

static inline cm_status cm_require_buffer(const cm_buffer *buffer)
{
    CM_TRY(cm_require_no_fork());
    CM_TRY(cm_require(buffer));
    if (cm_checking() && buffer->references <= 0)
        return cm_fail(CM_ERROR_CHECK, "the buffer was already freed");
    return CM_OK;
}

static inline cm_status cm_require_index_buffer(const cm_buffer *indices)
{
    if (indices && cm_require_buffer(indices) == CM_ERROR_CHECK)
        return cm_fail(CM_ERROR_CHECK, "the index buffer %s was already freed",
                       cm_quote(cm_name_of(indices)).text);
    return CM_OK;
}

static inline cm_status cm_require_indices(const cm_buffer *indices, const cm_storage *storage,
                                           size_t count, size_t index_size)
{
    size_t room = cm_span_size(cm_window(indices, storage));
    if (count > room / index_size)
        return cm_fail(CM_ERROR_RANGE, "%zu indices of %zu bytes do not fit in the %zu bytes of %s",
                       count, index_size, room, cm_quote(cm_name_of(indices)).text);
    return CM_OK;
}

#endif
