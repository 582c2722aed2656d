/* When each storage will next be used on its device, and so which to spill and which to bring back.
 * All of this needs the lock. */
#ifndef CM_CORE_FORECAST_H
#define CM_CORE_FORECAST_H

#include "storage/operation.h"

/* Notes where a storage lives now. The first call that finds it spillable gives it its record. */
cm_status cm_forecast_update(cm_storage *storage);

/* Learns from an operation that has succeeded on a stream. */
void cm_forecast_note_uses(const cm_operation *operation);

/* For a storage that has a record. */
void cm_forecast_forget(cm_storage *storage);

/* Whether only its use of the moment could keep it on the device. */
bool cm_is_spillable(const cm_storage *storage);

typedef struct cm_search {
    int device;
    size_t size;       /* that is needed */
    bool hands_on;     /* a block that can serve that need is best */
    bool is_early;     /* only such a block will do, and only from a storage with time to spare */
    bool needs_shadow; /* the host is out of memory, so a victim must not need a new shadow */
    const struct cm_slab *within; /* if set, only a block in this slab will do; it may be gone */
} cm_search;

/* Whether a victim's block can serve the search's need. */
bool cm_search_fits(const cm_search *search, const cm_block *block);

/* The next three give a storage that nothing is using just now, or NULL. */
cm_storage *cm_forecast_choose_victim(const cm_search *search);

/* A spilled one that is about to be used, and whether that use will read its bytes. */
cm_storage *cm_forecast_choose_due(int device, bool *needs_bytes);

/* A spilled one that copies keep reading, and for which there is room. */
cm_storage *cm_forecast_choose_source(int device);

#endif
