/* Checking mode makes the stream of an acquire lag, so that a kernel on another stream comes too
 * early. The bytes of a read access hold poison until the stream has caught up. */
#ifndef CM_COHERENCE_LAG_H
#define CM_COHERENCE_LAG_H

#include "coherence/claim.h"

/* In this order. Once bytes are hidden, only a failure of the device keeps them from coming back.
 */
void cm_lag_hide(const cm_claims *set, cm_claim *claim);
void cm_lag_delay(const cm_claims *set);
cm_status cm_lag_restore(cm_claim *claim, const cm_queue *queue);

#endif
