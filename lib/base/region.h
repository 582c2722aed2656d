/* From the regions that callers write to shapes. */
#ifndef CM_BASE_REGION_H
#define CM_BASE_REGION_H

#include "base/shape.h"

#include <cmbuffer/region.h>
#include <cmbuffer/status.h>

/* Checks `region` against `window`, from whose start it counts. An empty region gives an empty
 * range. With an index_buffer, the caller supplies the list's address and device. */
cm_status cm_region_resolve(const cm_region *region, cm_span window, cm_shape *out);

/* The same for a region that must be contiguous. */
cm_status cm_range_resolve(const cm_region *region, cm_span window, cm_span *out);

cm_status cm_require_size(size_t size);
cm_status cm_require_contiguous(const cm_shape *shape);

/* Refuses a shape whose rows overlap. */
cm_status cm_require_writable(const cm_shape *shape);

cm_status cm_require_equal_sizes(const cm_shape *target, const cm_shape *source);

#endif
