/* A set of bytes. If memory runs out, it loses members rather than gains any. */
#ifndef CM_TRACK_MARKS_H
#define CM_TRACK_MARKS_H

#include "geometry/grid.h"
#include "track/ranges.h"

typedef struct cm_marks {
    cm_ranges ranges;
} cm_marks;

cm_marks cm_marks_make(size_t size, bool marked);
void cm_marks_free(cm_marks *marks);
cm_status cm_marks_grow(cm_marks *marks, size_t size); /* the new bytes are no members */
void cm_marks_add(cm_marks *marks, cm_span span);

/* Takes out the part of `bytes` that lies `within`. If that has very many rows, or they are out of
 * order, the bytes between them go too. */
void cm_marks_remove(cm_marks *marks, const cm_grid *bytes, cm_span within);

/* Takes the first run of members off `rest`; false if there is none. */
bool cm_marks_next(const cm_marks *marks, cm_span *rest, cm_span *run);

#endif
