/* One rank's slab: its particles, its grid and its messages. */
#ifndef DOMAIN_H
#define DOMAIN_H

#include "kernels.h"

/* clang-format off */
enum array {
    X, Y, VX, VY, VZ, CHARGE, CELL, ID, /* The columns, in the order of `particle`. */
    GRID, STARTS, LIST, LENGTH,
    ARRAYS
};
/* clang-format on */

enum {
    COLUMNS = ID + 1,
    RECORD = 8 /* Bytes of a particle in each column. */
};

enum direction {
    DOWN,
    UP
};

struct domain {
    slab own;
    int neighbours[2]; /* By direction. */
    cm_stream stream;
    cm_buffer *buffers[ARRAYS];
    cm_column columns[COLUMNS];
    cm_buffer *leavers, *arrivals;   /* Particles in transit, column after column. */
    cm_buffer *edges_out, *edges_in; /* The grid's first and last rows, by direction of travel. */
    cm_plan *pack_edges, *add_edges;
    size_t capacity;      /* The particles that each column has room for. */
    size_t migrated;      /* The particles that have left. */
    size_t widest_kernel; /* The most bytes that one kernel has opened. */
};

struct use {
    enum array array;
    cm_intent intent;
};

/* Runs `kernel` for each `i` below `count`, on the arrays that the `use`s after that name. */
#define LAUNCH(domain, kernel, count, ...)                                                         \
    launch(domain, kernel, count, (struct use[ARRAYS + 1]){__VA_ARGS__})

void launch(struct domain *domain, kernel_fn *kernel, size_t count, const struct use *uses);

struct domain domain_open(int rank, int ranks);
size_t particle_count(const struct domain *domain);
void domain_close(struct domain *domain);

/* migrate.c: hands the particles that have left the slab one way to the neighbour there. */
void migrate(struct domain *domain, enum direction direction);

/* charge.c */
void plan_edges(struct domain *domain);
void sort_by_cell(struct domain *domain);
void sum_charge(struct domain *domain); /* The particles must be sorted. */

/* serial.c: exits unless the slab has the bits that one process gets in plain C. */
void compare_with_serial_run(const struct domain *domain);

#endif
