/* Sets of grids, and footprints. A footprint says which bytes of a buffer some work touches: one
 * grid, or for a batch a set of them, its *boxes*. A set never changes, so any number of
 * footprints can share it. */
#ifndef CM_GEOMETRY_BOXES_H
#define CM_GEOMETRY_BOXES_H

#include "geometry/grid.h"

#include <stdint.h>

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
 * shares a budget, and once that is used up the answer is true. */
size_t cm_boxes_budget(size_t grids);
bool cm_boxes_search(const cm_boxes *boxes, const cm_grid *grid, size_t *budget);

/* Such a series. Recent answers are remembered. */
bool cm_boxes_overlap(cm_boxes *a, const cm_boxes *b);

/* The bytes that some work touches: those of the grid, or just the boxes within it. */
typedef struct cm_footprint {
    cm_grid grid;
    cm_boxes *boxes; /* may be NULL */
} cm_footprint;

static const cm_span cm_all_offsets = {0, SIZE_MAX};
static const cm_footprint cm_all_bytes = {{0, SIZE_MAX, 1, 0, 1, 0}, NULL};

static inline cm_footprint cm_footprint_of(cm_span span)
{
    return (cm_footprint){cm_grid_of(span), NULL};
}

/* The bounding ranges of its boxes; or else `bounds`, which is that of its grid. */
static inline const cm_span *cm_footprint_spans(const cm_footprint *bytes, const cm_span *bounds,
                                                size_t *count)
{
    *count = 1;
    return bytes->boxes ? cm_boxes_spans(bytes->boxes, count) : bounds;
}

static inline bool cm_footprints_overlap(const cm_footprint *a, const cm_footprint *b)
{
    if (!cm_grid_overlaps(&a->grid, &b->grid))
        return false;
    if (b->boxes)
        return a->boxes ? cm_boxes_overlap(a->boxes, b->boxes)
                        : cm_boxes_overlap_grid(b->boxes, &a->grid);
    return !a->boxes || cm_boxes_overlap_grid(a->boxes, &b->grid);
}

/* Errs towards false. */
static inline bool cm_footprint_covers(const cm_footprint *outer, const cm_footprint *inner)
{
    return cm_grid_covers(&outer->grid, &inner->grid) &&
           (!outer->boxes || (inner->boxes && cm_boxes_equal(outer->boxes, inner->boxes)));
}

/* Whether both are the same range, or the same set of boxes. */
static inline bool cm_footprint_repeats(const cm_footprint *a, const cm_footprint *b)
{
    return a->grid.offset == b->grid.offset && a->grid.width == b->grid.width &&
           (a->grid.rows | b->grid.rows) == 1 && a->boxes == b->boxes;
}

#endif
