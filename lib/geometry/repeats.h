/* Copies of index lists in host memory, for when a call would overwrite the caller's, or when that
 * names a target record more than once. A kernel writes records in no fixed order,
 * so all but the last mention are taken out, which gives what a serial loop would. */
#ifndef CM_GEOMETRY_REPEATS_H
#define CM_GEOMETRY_REPEATS_H

#include "geometry/shape.h"

#include <cmbuffer/status.h>

/* Where the shape's indices lie; empty if it has none. */
cm_span cm_list_addresses(const cm_shape *shape);

/* Points the shape to a copy of its host list, which `*copy` owns. */
cm_status cm_list_copy(cm_shape *shape, void **copy);

/* If the target's list has repeats, this points it to a copy in which they are skipped, and `*copy`
 * owns that. The source may be NULL, if it has no list. */
cm_status cm_skip_repeats(cm_shape *target, const cm_shape *source, void **copy);

#endif
