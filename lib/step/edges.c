#include "step/edges.h"

#include <stdlib.h>

enum {
    MOST_GROUPS = 4096 /* between two barriers, which bounds the sets of ancestors */
};

static bool follows(const cm_edges *edges, const cm_group *group, size_t earlier)
{
    size_t bit = earlier - edges->barrier;
    return group->ancestors[bit / 64] >> bit % 64 & 1;
}

static cm_group *last_group(const cm_edges *edges)
{
    return &edges->groups.items[edges->groups.count - 1];
}

static size_t words_for(const cm_edges *edges, size_t group)
{
    return (group - edges->barrier) / 64 + 1;
}

static cm_status add_group(cm_edges *edges)
{
    uint64_t *ancestors =
        CM_RESERVE(edges->groups, 1)
            ? cm_allocate_zeroed(words_for(edges, edges->groups.count) * sizeof *ancestors)
            : NULL;
    if (!ancestors)
        return CM_ERROR_HOST_MEMORY;
    edges->groups.items[edges->groups.count++] = (cm_group){.ancestors = ancestors};
    return CM_OK;
}

static cm_status end_group(cm_edges *edges)
{
    cm_node *const *leaves;
    size_t count;
    CM_TRY(cm_backend->get_leaves(edges->queue, &leaves, &count));
    if (!CM_RESERVE(edges->leaves, count))
        return CM_ERROR_HOST_MEMORY;
    last_group(edges)->first_leaf = edges->leaves.count;
    last_group(edges)->leaf_count = count;
    for (size_t i = 0; i < count; i++)
        edges->leaves.items[edges->leaves.count++] = leaves[i];
    return CM_OK;
}

static cm_status come_after(cm_edges *edges, const cm_group *group)
{
    if (!CM_RESERVE(edges->next, group->leaf_count))
        return CM_ERROR_HOST_MEMORY;
    for (size_t i = 0; i < group->leaf_count; i++)
        edges->next.items[edges->next.count++] = edges->leaves.items[group->first_leaf + i];
    return CM_OK;
}

static void follow(cm_edges *edges, size_t earlier)
{
    cm_group *group = last_group(edges), *leader = &edges->groups.items[earlier];
    size_t bit = earlier - edges->barrier;
    for (size_t i = 0; i < words_for(edges, earlier); i++)
        group->ancestors[i] |= leader->ancestors[i];
    group->ancestors[bit / 64] |= UINT64_C(1) << bit % 64;
    leader->is_followed = true;
}

static int compare_nodes(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

/* A group with no node passes its leaders' on, so some may be named twice. */
static cm_status set_next(cm_edges *edges, bool adds)
{
    size_t count = 0;
    cm_node **nodes = edges->next.items;
    if (edges->next.count > 1)
        qsort(nodes, edges->next.count, sizeof(cm_node *), compare_nodes);
    for (size_t i = 0; i < edges->next.count; i++)
        if (count == 0 || nodes[count - 1] != nodes[i])
            nodes[count++] = nodes[i];
    edges->next.count = 0;
    return cm_backend->set_leaves(edges->queue, nodes, count, adds);
}

/* The stream is at the end of all groups, and any work that has been queued since then. */
static cm_status begin_group(cm_edges *edges)
{
    size_t nodes;
    CM_TRY(cm_backend->count_nodes(edges->queue, &nodes));
    if (edges->groups.count == 0 || nodes != edges->nodes ||
        edges->groups.count - edges->barrier >= MOST_GROUPS) {
        edges->barrier = edges->groups.count;
        CM_TRY(add_group(edges));
        CM_TRY(end_group(edges));
    }
    edges->is_placed = false;
    return add_group(edges);
}

cm_status cm_edges_begin(cm_edges *edges)
{
    return edges->open++ == 0 ? begin_group(edges) : CM_OK;
}

cm_status cm_edges_touch(cm_edges *edges, size_t *last, const cm_grid *bytes, cm_boxes *boxes,
                         bool writes)
{
    size_t group = edges->groups.count - 1;
    if (!CM_RESERVE(edges->touches, 1))
        return CM_ERROR_HOST_MEMORY;
    for (size_t number = *last; number > 0; number = edges->touches.items[number - 1].previous) {
        const cm_touch *touch = &edges->touches.items[number - 1];
        if (touch->group <= edges->barrier)
            break;
        if (touch->group == group || !(writes || touch->writes) ||
            follows(edges, last_group(edges), touch->group) ||
            !cm_grid_overlaps(bytes, &touch->bytes))
            continue;
        if (boxes && touch->boxes ? cm_boxes_overlap(boxes, touch->boxes)
            : boxes               ? cm_boxes_overlap_grid(boxes, &touch->bytes)
                                  : !touch->boxes || cm_boxes_overlap_grid(touch->boxes, bytes))
            follow(edges, touch->group);
    }
    edges->touches.items[edges->touches.count++] =
        (cm_touch){group, *last, *bytes, cm_boxes_hold(boxes), writes};
    *last = edges->touches.count;
    return CM_OK;
}

/* Only the ancestors that no other ancestor follows get an edge. */
cm_status cm_edges_set(cm_edges *edges)
{
    size_t group = edges->groups.count - 1;
    uint64_t implied[MOST_GROUPS / 64 + 1] = {0};
    bool has_leader = false;
    for (size_t earlier = group; --earlier > edges->barrier;) {
        size_t bit = earlier - edges->barrier;
        if (!follows(edges, last_group(edges), earlier) || implied[bit / 64] >> bit % 64 & 1)
            continue;
        has_leader = true;
        CM_TRY(come_after(edges, &edges->groups.items[earlier]));
        for (size_t i = 0; i < words_for(edges, earlier); i++)
            implied[i] |= edges->groups.items[earlier].ancestors[i];
    }
    if (!has_leader)
        CM_TRY(come_after(edges, &edges->groups.items[edges->barrier]));
    bool adds = edges->is_placed;
    edges->is_placed = true;
    return set_next(edges, adds);
}

cm_status cm_edges_end(cm_edges *edges)
{
    if (--edges->open > 0)
        return CM_OK;
    CM_TRY(end_group(edges));
    for (size_t i = edges->barrier + 1; i < edges->groups.count; i++)
        if (!edges->groups.items[i].is_followed)
            CM_TRY(come_after(edges, &edges->groups.items[i]));
    CM_TRY(set_next(edges, false));
    return cm_backend->count_nodes(edges->queue, &edges->nodes);
}

void cm_edges_free(cm_edges *edges)
{
    CM_EACH (group, edges->groups)
        free(group->ancestors);
    CM_EACH (touch, edges->touches)
        cm_boxes_drop(touch->boxes);
    free(edges->groups.items);
    free(edges->touches.items);
    free(edges->leaves.items);
    free(edges->next.items);
}
