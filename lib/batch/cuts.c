#include "batch/cuts.h"

#include "base/heap.h"

#include <stdlib.h>

static int compare_points(const void *left, const void *right)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static void find_points(cm_cuts *cuts, const cm_span *spans, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cuts->points[2 * i] = spans[i].start;
        cuts->points[2 * i + 1] = spans[i].end;
    }
    qsort(cuts->points, 2 * count, sizeof *cuts->points, compare_points);
    for (size_t i = 1; i < 2 * count; i++)
        if (cuts->points[i] != cuts->points[cuts->count])
            cuts->points[++cuts->count] = cuts->points[i];
}

static size_t stretch_at(const cm_cuts *cuts, size_t point)
{
    size_t low = 0;
    for (size_t count = cuts->count + 1, half; (half = count / 2) > 0; count -= half)
        low += cuts->points[low + half] <= point ? half : 0;
    return low;
}

cm_status cm_cuts_make(const cm_span *spans, size_t count, size_t *budget, cm_cuts *out)
{
    *out = (cm_cuts){.points = cm_allocate_zeroed(5 * count * sizeof(size_t))};
    if (!out->points)
        return CM_ERROR_HOST_MEMORY;
    find_points(out, spans, count);
    size_t *firsts = out->firsts = out->points + 2 * count, *starts = firsts + 2 * count, total = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t k = starts[i] = stretch_at(out, spans[i].start); out->points[k] < spans[i].end;
             k++) {
            if (total++ == *budget)
                return CM_ERROR_UNSUPPORTED;
            firsts[k]++;
        }
    *budget -= total;
    if (!(out->covers = cm_reallocate(NULL, total * sizeof *out->covers)))
        return CM_ERROR_HOST_MEMORY;

    for (size_t k = 1; k <= out->count; k++)
        firsts[k] += firsts[k - 1];
    for (size_t i = count; i-- > 0;)
        for (size_t k = starts[i]; out->points[k] < spans[i].end; k++)
            out->covers[--firsts[k]] = i;
    return CM_OK;
}

void cm_cuts_free(cm_cuts *cuts)
{
    free(cuts->points);
    free(cuts->covers);
}
