/* Taking looks at a watched block (see memory/watch.h). They pause, but never wait for the caller's
 * work. One that fails, or cannot get its memory, is skipped. */
#ifndef CM_COHERENCE_LOOK_H
#define CM_COHERENCE_LOOK_H

#include "memory/watch.h"

/* For host memory, this makes no call of the back end. */
void cm_look_now(cm_block *block, cm_span span);

/* Looks at the start of `span` when the stream gets there. Unless an open access keeps the block,
 * the look must be one of its uses. */
void cm_look_in_stream(cm_block *block, cm_span span, const cm_queue *queue, bool is_use);

/* Whether queued work is to write some of `span`, as far as is known. */
bool cm_look_is_early(const cm_block *block, cm_span span);

/* Around each write of the library's own, once it is recorded. `queue` may be NULL. */
cm_excuse *cm_look_before_write(cm_block *block, const cm_grid *bytes, cm_span focus);
void cm_look_after_write(cm_block *block, cm_excuse *excuse, const cm_queue *queue);

/* The same after a fill of a range with one byte, which needs no look. */
void cm_look_after_fill(cm_block *block, cm_excuse *excuse, uint8_t value);

#endif
