/* Checking mode's search for stray writes: through a released pointer, outside a region, or on the
 * wrong stream. This decides which looks each use takes, and reports what they find. */
#ifndef CM_COHERENCE_STRAYS_H
#define CM_COHERENCE_STRAYS_H

#include "coherence/claim.h"

/* Before a call changes anything. It does not wait for the caller's work, unless the claim is for a
 * read access on `queue`. */
cm_status cm_strays_find(const cm_claim *claim, const cm_queue *queue);

/* What the claim writes, it may write between these two. */
void cm_strays_begin_claim(cm_claim *claim);
void cm_strays_end_claim(cm_claim *claim, const cm_queue *queue);
void cm_strays_abandon_claim(cm_claim *claim); /* instead, after a failure */

/* The last steps of an acquire. The second takes little time, since the stream lags meanwhile. */
void cm_strays_prepare(const cm_claim *claim);
void cm_strays_lend(cm_claim *claim, const cm_queue *queue);

/* If `verifiable`, this waits for a device access's stream. It calls no back end for the host's. */
cm_status cm_strays_take_back(cm_storage *storage, cm_open *open, bool verifiable);

/* For a block that was `side` until now. Gives the one to return to the cache, or NULL. */
cm_block *cm_strays_retire(cm_storage *storage, cm_side side, cm_block *block);

#endif
