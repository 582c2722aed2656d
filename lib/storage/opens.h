/* A storage's open accesses, and what may happen beside them. */
#ifndef CM_STORAGE_OPENS_H
#define CM_STORAGE_OPENS_H

#include "storage/storage.h"

#include <cmbuffer/access.h>

/* For a call that reads bytes wherever they are current. */
#define CM_EITHER_SIDE ((cm_side)0)

static inline bool cm_intent_writes(unsigned intent)
{
    return intent & CM_OVERWRITE;
}

static inline cm_status cm_require_count(size_t count)
{
    if (count > CM_MAX_REQUESTS)
        return cm_fail(CM_ERROR_RANGE, "%zu accesses exceed the limit of %d", count,
                       CM_MAX_REQUESTS);
    return CM_OK;
}

bool cm_open_overlaps(const cm_open *open, cm_side side, const cm_grid *bytes);

/* CM_ERROR_BUSY, with a cause that describes `open`. */
cm_status cm_open_refuse(const cm_open *open);

/* Whether a call may use `bytes` of `side`. */
cm_status cm_opens_allow_call(const cm_storage *storage, cm_side side, const cm_grid *bytes,
                              bool writes);

cm_status cm_opens_allow_access(const cm_storage *storage, const cm_open *access);

/* Whether stale bytes of `span` may be brought to the host, which a snapshot forbids. */
cm_status cm_opens_allow_download(const cm_storage *storage, cm_span span);

cm_status cm_opens_grow(cm_storage *storage);

/* Where to describe the next access. It is open once open_count includes it. */
static inline cm_status cm_opens_next(cm_storage *storage, cm_open **out)
{
    if (storage->open_count == storage->open_capacity)
        CM_TRY(cm_opens_grow(storage));
    *out = &storage->opens[storage->open_count];
    return CM_OK;
}

static inline cm_open *cm_opens_find(const cm_storage *storage, uint64_t ticket)
{
    for (uint32_t i = storage->open_count; i-- > 0;)
        if (storage->opens[i].ticket == ticket)
            return &storage->opens[i];
    return NULL;
}

static inline void cm_opens_remove(cm_storage *storage, cm_open *open)
{
    const cm_open *last = &storage->opens[--storage->open_count];
    if (open != last)
        *open = *last;
}

#endif
