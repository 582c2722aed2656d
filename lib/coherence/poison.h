/* Checking mode's way to make bytes that must not be used look wrong. */
#ifndef CM_COHERENCE_POISON_H
#define CM_COHERENCE_POISON_H

#include "storage/sides.h"

/* Poisons the bytes of `span` whose state is in `states`. It spares an absent or exposed side, and
 * bytes under an open access. */
void cm_check_poison(cm_storage *storage, cm_side side, cm_span span, cm_states states);
void cm_check_poison_block(cm_block *block, size_t size);

/* Poisons `fresh` bytes, which are new to the side, and sets the guard after the buffer's end. */
void cm_check_arm(cm_storage *storage, cm_side side, cm_span fresh);

#endif
