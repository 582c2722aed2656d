/* Taking turns. A call that pauses leaves its claims *held* in their storages. Calls on other bytes
 * go ahead, and those that conflict queue up, in order, and start again. A call queues only before
 * it has begun, so no two wait for each other. */
#ifndef CM_COHERENCE_TURNS_H
#define CM_COHERENCE_TURNS_H

#include "coherence/claim.h"

/* The set that `claim`, which is in `set`, must let finish first; or NULL. */
cm_claims *cm_turns_find_earlier(const cm_claims *set, const cm_claim *claim);

/* Whether other calls may be waiting for this thread. */
bool cm_turns_holds_any(void);

/* All of these need the set's locks, and return with them. */
void cm_turns_hold(cm_claims *set);
void cm_turns_end(cm_claims *set);
void cm_turns_queue(cm_claims *set);

#endif
