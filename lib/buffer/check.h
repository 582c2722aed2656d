/* Checking mode. Callers test cm_checking() first. It blocks freely, its moves are not counted,
 * and a check that cannot get its memory is skipped. */
#ifndef CM_BUFFER_CHECK_H
#define CM_BUFFER_CHECK_H

#include "buffer/flow.h"
#include "buffer/opens.h"

/* poison.c: making bytes that must not be used look wrong. */

enum {
    CM_GUARD_BYTES = 64,
    CM_GUARD_VALUE = 0xA5
};

/* Poisons the bytes of `span` whose state is in `states`. It spares an absent or exposed side, and
 * bytes under an open access. */
void cm_check_poison(cm_storage *storage, cm_side side, cm_span span, cm_states states);
void cm_check_poison_block(cm_block *block, size_t size);

/* Poisons `fresh` bytes, which are new to the side, and sets the guard after the buffer's end. */
void cm_check_arm(cm_storage *storage, cm_side side, cm_span fresh);

/* check.c: finding misuse. */

cm_status cm_check_written(const cm_storage *storage, cm_span span);
cm_status cm_check_keeps_newer(const cm_storage *storage, cm_side side, cm_span span);
cm_status cm_check_guard(cm_storage *storage, cm_side side, const cm_queue *queue);
cm_status cm_check_list(const cm_part *part, bool is_target, const cm_queue *queue);
cm_status cm_check_access(const cm_storage *storage, const cm_open *open);
void cm_check_access_began(cm_storage *storage, cm_open *open);
cm_status cm_check_access_ended(cm_storage *storage, cm_open *open, bool verifiable);

/* For calls with no status: false for NULL, and for a freed buffer, which it reports. */
bool cm_is_usable(const cm_buffer *buffer, const char *function);

#endif
