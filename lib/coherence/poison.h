/* Checking mode's way to make bytes that must not be used look wrong. */
#ifndef CM_COHERENCE_POISON_H
#define CM_COHERENCE_POISON_H

#include "storage/sides.h"

/* NaN as a float or a double, and -1 as an integer. */
enum {
    CM_POISON = 0xFF
};

/* Poisons the bytes of `span` whose state is in `states`. It spares an absent or exposed side, and
 * bytes under an open access. */
void cm_check_poison(cm_storage *storage, cm_side side, cm_span span, cm_states states);

/* Sets the guard after the first `size` bytes of a block, which may be NULL. */
void cm_check_set_guard(cm_block *block, size_t size);

/* Poisons a new block, sets its guard and starts its watch. */
void cm_check_arm_block(cm_block *block, size_t size);

/* Poisons `fresh` bytes, which are new to the buffer, and sets the guards after its end. */
void cm_check_arm(cm_storage *storage, cm_span fresh);

#endif
