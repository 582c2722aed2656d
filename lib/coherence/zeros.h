/* Unwritten bytes read as zero. They get their zeros only when something is about to read them, or
 * could do so unseen through an exposed side. */
#ifndef CM_COHERENCE_ZEROS_H
#define CM_COHERENCE_ZEROS_H

#include "coherence/capacity.h"

/* Whether `span` has unwritten bytes that no side holds as zeros yet. */
static inline bool cm_lacks_zeros(const cm_storage *storage, cm_span span)
{
    return !storage->exposed && cm_ranges_find(&storage->ranges, span, CM_NOWHERE);
}

/* Writes zeros over the unwritten bytes of `span` on `side`, and may over those whose state is in
 * `expendable`. It leaves the record alone. */
cm_status cm_zeros_write(cm_storage *storage, cm_side side, cm_span span, cm_states expendable,
                         const cm_queue *queue);

/* Writes zeros over the bytes that exposed sides gain, in the new blocks of `move` if it has any.
 */
cm_status cm_zeros_write_gained(const cm_relocation *move, cm_span gained, const cm_queue *queue);

#endif
