#include "batch/tabulate.h"

#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Beyond one for each job, about this many tiles are shared out; threads then loop. */
    MOST_TILES = 16384
};

cm_status cm_table_append(cm_table *table, size_t size, size_t *out)
{
    size_t end = table->size + cm_round_up(size, sizeof(cm_tile));
    CM_TRY(CM_MAKE_ROOM(table->bytes, table->room, end));
    *out = table->size;
    table->size = end;
    return CM_OK;
}

/* Granlund and Montgomery's method. Where the quotient is not `wanted`, it comes out as 0. */
static cm_divisor divisor_for(size_t divisor, bool wanted)
{
    if (!wanted || divisor > INT32_MAX)
        return (cm_divisor){0, 31};
    if (divisor <= 1)
        return (cm_divisor){0, 0};
    uint32_t shift = 64 - (uint32_t)__builtin_clzll(divisor - 1);
    uint64_t excess = (UINT64_C(1) << shift) - divisor;
    return (cm_divisor){excess ? (uint32_t)((excess << 32) / divisor + 1) : 0, shift};
}

cm_walk cm_walk_of(const cm_grid *grid, uint32_t slot)
{
    return (cm_walk){.grid = *grid,
                     .by_width = divisor_for(grid->width, grid->rows * grid->slices > 1),
                     .by_rows = divisor_for(grid->rows, grid->slices > 1),
                     .slot = slot};
}

static cm_status place_list(cm_table *table, cm_placed_list *last, const cm_shape *shape)
{
    cm_placed_list list = {shape->list.indices, shape->grid.rows * shape->list.size, 0};
    if (list.indices == last->indices && list.size == last->size)
        return CM_OK;
    CM_TRY(cm_table_append(table, list.size, &list.offset));
    memcpy(table->bytes + list.offset, list.indices, list.size);
    *last = list;
    return CM_OK;
}

cm_status cm_table_walk(cm_table *table, const cm_batch *batch, const cm_entry *entry, int leg,
                        cm_walk *out)
{
    const cm_leg *of = &entry->legs[leg];
    *out = cm_walk_of(&of->shape.grid, batch->stakes[of->stake].slot);
    if (!of->shape.list.size)
        return CM_OK;
    out->index_size = (uint8_t)of->shape.list.size;
    out->index_base = (uint8_t)of->shape.list.base;
    out->may_skip = cm_leg_has_index_buffer(of);
    if (out->may_skip) {
        out->list_slot = batch->stakes[of->list_stake].slot;
        out->list_offset = of->list_start;
        return CM_OK;
    }
    CM_TRY(place_list(table, &table->last_lists[leg], &of->shape));
    out->list_offset = table->last_lists[leg].offset;
    return CM_OK;
}

static size_t size_of(const cm_grid *grid)
{
    return grid->width * grid->rows * grid->slices;
}

static size_t job_size(size_t term_count)
{
    return sizeof(cm_job) + term_count * sizeof(cm_term);
}

cm_status cm_table_open_job(cm_table *table, cm_job_kind kind, const cm_entry *entry,
                            const cm_walk *target, size_t term_count, cm_job **out)
{
    CM_TRY(CM_MAKE_ROOM(table->jobs, table->job_room, table->job_count + 1));
    CM_TRY(cm_table_append(table, job_size(term_count), &table->jobs[table->job_count]));
    *out = (cm_job *)(void *)(table->bytes + table->jobs[table->job_count++]);
    **out = (cm_job){.target = *target,
                     .size = size_of(&target->grid),
                     .term_count = term_count,
                     .kind = (uint8_t)kind,
                     .combine = entry->combine,
                     .type = entry->type};
    return CM_OK;
}

static size_t bits_of(const cm_grid *grid)
{
    return grid->offset | grid->width | grid->row_pitch | grid->slice_pitch;
}

void cm_job_close(cm_job *job)
{
    const cm_term *terms = cm_job_terms(job);
    size_t bits = CM_WIDEST_UNIT | bits_of(&job->target.grid) | bits_of(&terms->source.grid);
    job->unit = (uint8_t)(job->kind == CM_JOB_COPY ? bits & -bits : cm_type_size(job->type));
    job->is_wide = job->size > INT32_MAX || job_size(job->term_count) > CM_NEAR_JOB;
    for (size_t i = 0; i < job->term_count; i++)
        job->is_wide |= size_of(&terms[i].source.grid) > INT32_MAX;
}

cm_status cm_table_add(cm_table *table, const cm_batch *batch, const cm_entry *entry)
{
    cm_walk target, source;
    cm_job *job;
    CM_TRY(cm_table_walk(table, batch, entry, CM_TARGET, &target));
    CM_TRY(cm_table_walk(table, batch, entry, CM_SOURCE, &source));
    if (entry->own_slot)
        target.slot = entry->own_slot;
    CM_TRY(cm_table_open_job(table,
                             entry->combine == CM_COMBINE_REPLACE ? CM_JOB_COPY : CM_JOB_ATOMIC,
                             entry, &target, 1, &job));
    *cm_job_terms(job) = (cm_term){.source = source};
    cm_job_close(job);
    return CM_OK;
}

static const cm_job *job_at(const cm_table *table, size_t number)
{
    return (const void *)(table->bytes + table->jobs[number]);
}

/* Each takes 2^`thinning` rounds. */
static size_t tiles_for(const cm_job *job, unsigned thinning)
{
    size_t units = job->size >> __builtin_ctz(job->unit);
    return ((units - 1) / (CM_TILE_THREADS * CM_TILE_DEPTH) >> thinning) + 1;
}

cm_status cm_table_finish(cm_table *table)
{
    unsigned thinning = 0;
    for (;; thinning++) {
        table->tile_count = 0;
        for (size_t i = 0; i < table->job_count; i++)
            table->tile_count += tiles_for(job_at(table, i), thinning);
        if (table->tile_count <= table->job_count + MOST_TILES)
            break;
    }
    CM_TRY(cm_table_append(table, table->tile_count * sizeof(cm_tile), &table->tiles));
    cm_tile *tiles = (cm_tile *)(void *)(table->bytes + table->tiles);
    for (size_t i = 0, next = 0; i < table->job_count; i++) {
        const cm_job *job = job_at(table, i);
        cm_tile tile = {table->jobs[i], (uint32_t)job_size(job->term_count), 0,
                        (uint16_t)tiles_for(job, thinning)};
        for (table->jobs[i] = next; tile.number < tile.count; tile.number++)
            tiles[next++] = tile;
    }
    return CM_OK;
}

cm_table_launch cm_table_launch_of(const cm_table *table, const char *address, size_t first,
                                   size_t end)
{
    size_t first_tile = first ? table->jobs[first] : 0;
    size_t end_tile = end < table->job_count ? table->jobs[end] : table->tile_count;
    return (cm_table_launch){address,
                             (const cm_tile *)(const void *)(address + table->tiles) + first_tile,
                             end_tile - first_tile, NULL};
}

void cm_table_free(cm_table *table)
{
    free(table->bytes);
    free(table->jobs);
    table->bytes = NULL;
    table->jobs = NULL;
}
