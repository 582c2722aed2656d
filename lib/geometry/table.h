/* A table is many copies in the form that one kernel takes. It holds offsets only: addresses come
 * with each launch, in numbered *slots*, and slot 0 is the table itself. The kernels include this.
 *
 * A *job* writes one piece of a target from one or more *terms*. Each block of threads does a
 * *tile*, which is its share of a job. */
#ifndef CM_GEOMETRY_TABLE_H
#define CM_GEOMETRY_TABLE_H

#include "geometry/shape.h"

#include <cmbuffer/batch.h>

enum {
    CM_TILE_THREADS = 256,
    CM_TILE_DEPTH = 4, /* units that a thread has under way */
    CM_WIDEST_UNIT = 16,
    CM_NEAR_JOB = 8 * CM_TILE_THREADS /* bytes of a job that a block keeps at hand */
};

/* The slots from a walk's own on, if its list lies in a buffer. */
enum {
    CM_SLOT_END = 1, /* not an address: the offset at which the records end */
    CM_SLOT_SKIP_COUNTS = 2,
    CM_SLOTS_WITH_LIST = 4
};

/* Divides numbers below 2^31 by multiplying. */
typedef struct cm_divisor {
    uint32_t factor, shift;
} cm_divisor;

/* A shape, and where its base will be. */
typedef struct cm_walk {
    cm_grid grid;
    cm_divisor by_width, by_rows;
    size_t list_offset;
    uint32_t slot, list_slot;
    uint32_t error_slot;            /* with may_skip: where an index past the end is noted */
    uint8_t index_size, index_base; /* 0 without a list */
    bool may_skip;
} cm_walk;

/* The job's byte in some column, row and slice comes from the source's position
 * `position + column + row * row_step + slice * slice_step`. */
typedef struct cm_term {
    cm_walk source;
    size_t position, row_step, slice_step;
} cm_term;

/* Bytes of a target that all have the same `count` picks, from the job's pick `first` on. */
typedef struct cm_cell {
    size_t offset, first, count, width;
} cm_cell;

typedef struct cm_pick {
    size_t term, position;
} cm_pick;

typedef enum cm_job_kind {
    CM_JOB_COPY,   /* of one term, position by position; nothing if the target's slot is NULL */
    CM_JOB_ATOMIC, /* the same, but combining with atomics */
    CM_JOB_BOX,    /* combines all terms, in order */
    CM_JOB_CELLS,  /* each row stands for a cell, and combines its picks in order */
} cm_job_kind;

typedef enum cm_job_form {
    CM_FORM_PLAIN,  /* narrow, and with no list */
    CM_FORM_NARROW, /* all positions fit in 31 bits, and the job in CM_NEAR_JOB */
    CM_FORM_WIDE
} cm_job_form;

/* Its terms follow it. */
typedef struct cm_job {
    cm_walk target;
    size_t size, term_count;
    size_t cells, picks; /* where they are in the table */
    uint8_t kind, form, combine, type;
    uint8_t
        unit; /* the widest that the walks allow; to combine, one element, or two in a plain box */
} cm_job;

typedef struct __attribute__((aligned(16))) cm_tile {
    size_t job;             /* where it is in the table */
    uint32_t job_size;      /* with its terms */
    uint16_t number, count; /* among the job's tiles */
} cm_tile;

typedef struct cm_table_launch {
    const char *table;
    const cm_tile *tiles;
    size_t tile_count;
    char *const *far_slots; /* in mapped memory; or NULL, if they go with the launch */
} cm_table_launch;

/* How many slots can go with a launch. Each costs time, so there are two kernels. */
enum {
    CM_FEW_SLOTS = 64,
    CM_MANY_SLOTS = 480
};

CM_ON_BOTH_SIDES size_t cm_type_size(unsigned type)
{
    if (type == CM_TYPE_BYTES)
        return 1;
    return type == CM_TYPE_INT32 || type == CM_TYPE_UINT32 || type == CM_TYPE_FLOAT ? 4 : 8;
}

#endif
