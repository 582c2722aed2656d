/* A set of grids in one buffer, which stands for many regions as exactly as one grid does for one.
 * It never changes, so any number of claims and uses can share it. */
#ifndef CM_GEOMETRY_BOXES_H
#define CM_GEOMETRY_BOXES_H

#include "geometry/grid.h"

typedef struct cm_boxes cm_boxes;

/* Sorts the grids, joins ranges that touch, drops repeats, and tells how many are left. */
size_t cm_boxes_tidy(cm_grid *grids, size_t count);

/* A reference to a set of tidy grids, or NULL if memory runs out. It is `likely`, which may be
 * NULL, if that has the same. */
cm_boxes *cm_boxes_create(const cm_grid *grids, size_t count, cm_boxes *likely);

/* Both take NULL. */
cm_boxes *cm_boxes_hold(cm_boxes *boxes);
void cm_boxes_drop(cm_boxes *boxes);

/* The grids' bounding ranges, in order, and joined where they touch. */
const cm_span *cm_boxes_spans(const cm_boxes *boxes, size_t *count);
bool cm_boxes_spans_overlap(const cm_boxes *boxes, cm_span span);

bool cm_boxes_equal(const cm_boxes *a, const cm_boxes *b);

/* cm_grid_overlaps() for all members. Recent answers are remembered. */
bool cm_boxes_overlap_grid(cm_boxes *boxes, const cm_grid *grid);

/* Comparing two crowds of interleaved grids would take quadratic time. So a series of searches
 * shares a budget, and once that is spent the answer is true. */
size_t cm_boxes_budget(size_t grids);
bool cm_boxes_search(const cm_boxes *boxes, const cm_grid *grid, size_t *budget);

/* Such a series. Recent answers are remembered. */
bool cm_boxes_overlap(cm_boxes *a, const cm_boxes *b);

/* Whether two grids overlap, each cut down to its set if it has one. */
static inline bool cm_boxes_meet(const cm_grid *a, cm_boxes *of_a, const cm_grid *b, cm_boxes *of_b)
{
    if (!cm_grid_overlaps(a, b))
        return false;
    if (of_b)
        return of_a ? cm_boxes_overlap(of_a, of_b) : cm_boxes_overlap_grid(of_b, a);
    return !of_a || cm_boxes_overlap_grid(of_a, b);
}

#endif
