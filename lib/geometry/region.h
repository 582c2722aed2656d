/* From the regions that callers write to shapes: checking a region against its buffer, and
 * copying its index list where the caller's own will not do. */
#ifndef CM_GEOMETRY_REGION_H
#define CM_GEOMETRY_REGION_H

#include "geometry/shape.h"

#include <cmbuffer/region.h>
#include <cmbuffer/status.h>

/* Checks `region` against `window`, from whose start it counts. An empty region gives an empty
 * range. With an index_buffer, the caller supplies the list's address and device. */
cm_status cm_region_resolve(const cm_region *region, cm_span window, cm_shape *out);

/* A short way to the same for a plain range that fits: an idle acquire has time for no more. */
static inline bool cm_region_is_plain(const cm_region *region, cm_span window, cm_span *out)
{
    if (region->index_size | region->index_base | (uintptr_t)region->indices |
        (uintptr_t)region->index_buffer | region->reserved)
        return false;
    if (region->kind == CM_REGION_ALL) {
        *out = window;
        return !(region->offset | region->width | region->rows | region->row_pitch |
                 region->slices | region->slice_pitch);
    }
    size_t room = cm_span_size(window), start = window.start + region->offset;
    *out = (cm_span){start, start + region->width};
    return region->kind == CM_REGION_BOX && region->rows == 1 && region->slices == 1 &&
           region->offset <= room && region->width <= room - region->offset;
}

cm_status cm_require_size(size_t size);
cm_status cm_require_contiguous(const cm_shape *shape);

/* Refuses a shape whose rows overlap. */
cm_status cm_require_writable(const cm_shape *shape);

cm_status cm_require_equal_sizes(const cm_shape *target, const cm_shape *source);

/* ---- Copies of host lists ---- */

/* A list is copied if a call would overwrite it, or if it names a target record more than once. A
 * kernel writes records in no fixed order, so all but the last mention are taken out, which gives
 * what a serial loop would. */

/* Where the shape's indices lie; empty if it has none. */
cm_span cm_list_addresses(const cm_shape *shape);

/* Points the shape to a copy of its host list, which `*copy` owns. */
cm_status cm_list_copy(cm_shape *shape, void **copy);

/* If the target's list has repeats, this points it to a copy in which they are skipped, and `*copy`
 * owns that. The source may be NULL, if it has no list. */
cm_status cm_skip_repeats(cm_shape *target, const cm_shape *source, void **copy);

#endif
