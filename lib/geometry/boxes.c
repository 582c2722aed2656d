#include "geometry/boxes.h"

#include "base/heap.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    ANSWERS = 8,
    MOVES_OF_A_GRID = 4
};

/* A question about a set is a grid with no width, whose offset is the set's serial number. */
typedef struct answer {
    cm_grid question;
    bool overlaps;
} answer;

struct cm_boxes {
    atomic_long references;
    size_t serial, count, span_count;
    cm_span *spans;
    size_t *reach; /* bisection makes a tree of the grids; this is where each subtree ends */
    atomic_flag is_consulted;
    size_t answered;
    answer answers[ANSWERS];
    cm_grid grids[];
};

static int compare_offsets(const void *left, const void *right)
{
    const cm_grid *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void reverse(cm_grid *first, cm_grid *last)
{
    for (; first < last; first++, last--) {
        cm_grid grid = *first;
        *first = *last;
        *last = grid;
    }
}

/* Loops over neighbours give grids nearly in order, or nearly backwards, and then insertion is
 * fastest. */
static void sort(cm_grid *grids, size_t count)
{
    if (grids->offset > grids[count - 1].offset)
        reverse(grids, grids + count - 1);
    for (size_t i = 1, moves = 0; i < count; i++) {
        if (grids[i - 1].offset <= grids[i].offset)
            continue;
        if (moves > MOVES_OF_A_GRID * count) {
            qsort(grids, count, sizeof *grids, compare_offsets);
            return;
        }
        cm_grid grid = grids[i], *place = &grids[i];
        for (; place > grids && place[-1].offset > grid.offset; place--, moves++)
            *place = place[-1];
        *place = grid;
    }
}

size_t cm_boxes_tidy(cm_grid *grids, size_t count)
{
    size_t kept = 1;
    sort(grids, count);
    for (const cm_grid *next = grids + 1; next < grids + count; next++) {
        cm_grid *last = &grids[kept - 1];
        if (last->rows == 1 && next->rows == 1 && next->offset <= last->offset + last->width)
            last->width = cm_max(last->width, next->offset - last->offset + next->width);
        else if (last->offset != next->offset || !cm_grid_equal(last, next))
            grids[kept++] = *next;
    }
    return kept;
}

static size_t find_reach(cm_boxes *boxes, size_t low, size_t high)
{
    if (low == high)
        return 0;
    size_t middle = (low + high) / 2;
    size_t others = cm_max(find_reach(boxes, low, middle), find_reach(boxes, middle + 1, high));
    return boxes->reach[middle] = cm_max(others, cm_grid_bounds(&boxes->grids[middle]).end);
}

static void find_spans(cm_boxes *boxes)
{
    cm_span *last = boxes->spans;
    *last = cm_grid_bounds(boxes->grids);
    for (size_t i = 1; i < boxes->count; i++) {
        cm_span next = cm_grid_bounds(&boxes->grids[i]);
        if (next.start <= last->end)
            last->end = cm_max(last->end, next.end);
        else
            *++last = next;
    }
    boxes->span_count = (size_t)(last - boxes->spans) + 1;
}

static bool consists_of(const cm_boxes *boxes, const cm_grid *grids, size_t count)
{
    return boxes->count == count && memcmp(boxes->grids, grids, count * sizeof *grids) == 0;
}

cm_boxes *cm_boxes_create(const cm_grid *grids, size_t count, cm_boxes *likely)
{
    static atomic_size_t last_serial;
    if (likely && consists_of(likely, grids, count))
        return cm_boxes_hold(likely);
    cm_boxes *boxes = cm_reallocate(
        NULL, sizeof *boxes + count * (sizeof(cm_grid) + sizeof(cm_span) + sizeof(size_t)));
    if (!boxes)
        return NULL;
    atomic_init(&boxes->references, 1);
    atomic_flag_clear_explicit(&boxes->is_consulted, memory_order_relaxed);
    boxes->serial = ++last_serial;
    boxes->count = count;
    boxes->answered = 0;
    boxes->spans = (cm_span *)(boxes->grids + count);
    boxes->reach = (size_t *)(boxes->spans + count);
    memcpy(boxes->grids, grids, count * sizeof *grids);
    find_reach(boxes, 0, count);
    find_spans(boxes);
    return boxes;
}

cm_boxes *cm_boxes_hold(cm_boxes *boxes)
{
    if (boxes)
        atomic_fetch_add_explicit(&boxes->references, 1, memory_order_relaxed);
    return boxes;
}

void cm_boxes_drop(cm_boxes *boxes)
{
    if (boxes && --boxes->references == 0)
        free(boxes);
}

const cm_span *cm_boxes_spans(const cm_boxes *boxes, size_t *count)
{
    *count = boxes->span_count;
    return boxes->spans;
}

bool cm_boxes_spans_overlap(const cm_boxes *boxes, cm_span span)
{
    size_t low = 0;
    for (size_t high = boxes->span_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (boxes->spans[middle].end <= span.start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < boxes->span_count && cm_span_overlaps(boxes->spans[low], span);
}

bool cm_boxes_equal(const cm_boxes *a, const cm_boxes *b)
{
    return a == b || consists_of(a, b->grids, b->count);
}

static bool search(const cm_boxes *boxes, size_t low, size_t high, const cm_grid *grid,
                   size_t *budget)
{
    cm_span bounds = cm_grid_bounds(grid);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (boxes->reach[middle] <= bounds.start)
            return false;
        if (boxes->grids[middle].offset >= bounds.end) {
            high = middle;
            continue;
        }
        if (*budget == 0)
            return true;
        --*budget;
        if (cm_grid_overlaps(&boxes->grids[middle], grid) ||
            search(boxes, low, middle, grid, budget))
            return true;
        low = middle + 1;
    }
    return false;
}

size_t cm_boxes_budget(size_t grids)
{
    return 65536 + 32 * grids;
}

bool cm_boxes_search(const cm_boxes *boxes, const cm_grid *grid, size_t *budget)
{
    return search(boxes, 0, boxes->count, grid, budget);
}

static bool work_out(const cm_boxes *boxes, const cm_grid *grid, const cm_boxes *other)
{
    if (!other)
        return cm_boxes_search(boxes, grid, &(size_t){SIZE_MAX});
    size_t budget = cm_boxes_budget(boxes->count + other->count);
    for (size_t i = 0; i < other->count; i++)
        if (cm_boxes_search(boxes, &other->grids[i], &budget))
            return true;
    return false;
}

/* After a swap, two storages have the set, so no one lock guards its answers. */
static bool ask(cm_boxes *boxes, const cm_grid *question, const cm_boxes *other)
{
    if (atomic_flag_test_and_set_explicit(&boxes->is_consulted, memory_order_acquire))
        return work_out(boxes, question, other);
    answer *known = boxes->answers, *end = known + cm_min(boxes->answered, ANSWERS);
    while (known < end && (known->question.offset != question->offset ||
                           !cm_grid_equal(&known->question, question)))
        known++;
    if (known == end) {
        known = &boxes->answers[boxes->answered++ % ANSWERS];
        *known = (answer){*question, work_out(boxes, question, other)};
    }
    bool overlaps = known->overlaps;
    atomic_flag_clear_explicit(&boxes->is_consulted, memory_order_release);
    return overlaps;
}

bool cm_boxes_overlap_grid(cm_boxes *boxes, const cm_grid *grid)
{
    return grid->width > 0 && ask(boxes, grid, NULL);
}

bool cm_boxes_overlap(cm_boxes *a, const cm_boxes *b)
{
    return a == b || ask(a, &(cm_grid){.offset = b->serial}, b);
}
