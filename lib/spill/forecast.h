/* Each device's storages in the order of their next use, and the choice of which to move. One that
 * is chosen is *in transit*, which keeps it alive until a call in transit.h has moved it. */
#ifndef CM_SPILL_FORECAST_H
#define CM_SPILL_FORECAST_H

#include "coherence/claim.h"
#include "spill/history.h"

/* These need the storage's lock. The first makes its entry if need be, and files it by its state.
 */
cm_status cm_forecast_file(cm_storage *storage);
void cm_forecast_note_uses(const cm_claims *set);

void cm_forecast_forget(cm_storage *storage);

/* Whether nothing stands in the way of taking its device side just now. It must be locked. */
bool cm_may_spill(const cm_storage *storage);

typedef struct cm_search {
    int device;
    size_t size;       /* that is needed */
    bool hands_on;     /* a block that can serve that need is best */
    bool is_early;     /* only such a block will do, and only from a storage with time to spare */
    bool needs_shadow; /* the host is out of memory */
    bool met_busy;     /* the search passed over one that a call is at work on */
    /* These two are only compared, since the slabs may be gone. */
    const struct cm_slab *within;      /* if set, only a block in this slab will do */
    const struct cm_slab *opened_slab; /* of the last victim that could not serve the need */
} cm_search;

/* Whether a victim's block can serve the search's need. */
bool cm_search_fits(const cm_search *search, const cm_block *block);

/* NULL if there is none. */
cm_storage *cm_forecast_choose_victim(cm_search *search);

/* A spilled storage that is about to be used, and one that copies keep reading and that has room;
 * NULL if there is none. The last call follows its transit. */
cm_storage *cm_forecast_choose_due(int device, cm_want *want);
cm_storage *cm_forecast_choose_source(int device, bool (*has_room)(int device, size_t size));
void cm_forecast_end_arrival(int device);

#endif
