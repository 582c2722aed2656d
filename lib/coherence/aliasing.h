/* Operands that share memory: the caller's, index lists, wrapped memory and the sides of buffers. A
 * call acts as if it read everything before it wrote anything, so such operands are copied first.
 */
#ifndef CM_COHERENCE_ALIASING_H
#define CM_COHERENCE_ALIASING_H

#include "coherence/flow.h"

/* Whether `addresses` meet the memory of `span` on a side, or on either if that is CM_EITHER_SIDE.
 */
bool cm_storage_aliases(cm_storage *storage, cm_side side, cm_span span, cm_span addresses);

/* Whether writing `addresses` could change what reading `part` gives. */
bool cm_part_aliases(const cm_part *part, cm_span addresses);

/* The caller's list, if the shape has one; otherwise an empty span. */
cm_span cm_host_list_addresses(const cm_shape *shape);

/* Points the shape to a copy of the caller's list, which `*copy` owns. */
cm_status cm_host_list_copy(cm_shape *shape, void **copy);

#endif
