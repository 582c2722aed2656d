/* The arithmetic of selecting and removing records, as the calls on columns do: many columns
 * have their records moved in the same way. The kernels include this file too. */
#ifndef CM_GEOMETRY_RECORDS_H
#define CM_GEOMETRY_RECORDS_H

#include "geometry/shape.h"

/* Also the type of CUDA's 64-bit atomics. */
typedef unsigned long long cm_word;

/* Both give what was there before. The host's loops run on one thread. */
CM_ON_BOTH_SIDES cm_word cm_word_add(cm_word *word, cm_word amount)
{
#ifdef __CUDA_ARCH__
    return atomicAdd(word, amount);
#else
    return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

CM_ON_BOTH_SIDES cm_word cm_word_set_if_zero(cm_word *word, cm_word value)
{
#ifdef __CUDA_ARCH__
    return atomicCAS(word, 0, value);
#else
    cm_word before = *word;
    *word = before ? before : value;
    return before;
#endif
}

/* Adds one. The lanes of a warp that have the same word add together, or they would queue for it.
 * Blocks must have one dimension. */
CM_ON_BOTH_SIDES void cm_word_count(cm_word *word)
{
#ifdef __CUDA_ARCH__
    unsigned peers = __match_any_sync(__activemask(), (cm_word)word);
    unsigned lane = threadIdx.x % warpSize, first = __ffs(peers) - 1;
    if (lane == first)
        cm_word_add(word, __popc(peers));
#else
    cm_word_add(word, 1);
#endif
}

/* A hash set of records, in 2 to the power of `bits` slots that start out zero. */
typedef struct cm_record_set {
    cm_word *slots;
    int bits;
} cm_record_set;

/* False if it was there already. */
CM_ON_BOTH_SIDES bool cm_record_set_add(const cm_record_set *set, size_t record)
{
    cm_word key = record + 1, mask = ((cm_word)1 << set->bits) - 1;
    for (cm_word slot = key * CM_MIXER >> (64 - set->bits);; slot++) {
        cm_word found = cm_word_set_if_zero(&set->slots[slot & mask], key);
        if (found == 0 || found == key)
            return found == 0;
    }
}

/* A *pairing* says how to remove `rows` listed records. The *tail* is the last `rows` records. A
 * listed record before the tail is a *hole*, and one in the tail that is not listed a *survivor*.
 * The nth hole in the list gets the nth survivor, whichever thread comes first.
 *
 * All rows are marked first. Then each *tile* of rows can number its holes and survivors. */
typedef struct cm_pairing {
    cm_index_list list;
    size_t rows, tiles, tile_rows;
    size_t *holes, *survivors;
    /* The rest points to memory that starts out zero: `zeroed_words` from `pairs` on. */
    size_t zeroed_words;
    cm_word *pairs, *skipped, *repeats;
    cm_word *holes_in, *gone_in; /* for each tile */
    cm_record_set listed;
    uint8_t *is_hole, *is_gone; /* for each row of the list, and of the tail */
} cm_pairing;

CM_ON_BOTH_SIDES size_t cm_pairing_tail(const cm_pairing *pairing)
{
    return pairing->list.limit - pairing->rows;
}

/* A repeat is ignored, since two survivors in one hole could tear a record apart. */
CM_ON_BOTH_SIDES void cm_pairing_mark(const cm_pairing *pairing, size_t row)
{
    size_t record = cm_indices_record(&pairing->list, row), tail = cm_pairing_tail(pairing);
    if (record >= pairing->list.limit) {
        cm_word_count(pairing->skipped);
        return;
    }
    if (!cm_record_set_add(&pairing->listed, record)) {
        cm_word_count(pairing->repeats);
        return;
    }
    bool is_hole = record < tail;
    size_t place = is_hole ? row : record - tail;
    (is_hole ? pairing->is_hole : pairing->is_gone)[place] = 1;
    if (pairing->tiles > 1)
        cm_word_count(
            &(is_hole ? pairing->holes_in : pairing->gone_in)[place / pairing->tile_rows]);
}

/* Numbers of holes and of survivors. */
typedef struct cm_ranks {
    size_t holes, survivors;
} cm_ranks;

/* For any tile but the last. */
CM_ON_BOTH_SIDES cm_ranks cm_pairing_count_tile(const cm_pairing *pairing, size_t tile)
{
    cm_ranks count = {pairing->holes_in[tile], pairing->tile_rows - pairing->gone_in[tile]};
    return count;
}

CM_ON_BOTH_SIDES cm_ranks cm_pairing_count_row(const cm_pairing *pairing, size_t row)
{
    bool exists = row < pairing->rows;
    cm_ranks count = {exists && pairing->is_hole[row], exists && !pairing->is_gone[row]};
    return count;
}

/* `own` counts this row, and `before` all earlier ones. */
CM_ON_BOTH_SIDES void cm_pairing_place(const cm_pairing *pairing, size_t row, cm_ranks own,
                                       cm_ranks before)
{
    if (own.holes)
        pairing->holes[before.holes] = cm_indices_record(&pairing->list, row);
    if (own.survivors)
        pairing->survivors[before.survivors] = cm_pairing_tail(pairing) + row;
    if (row == pairing->rows - 1)
        *pairing->pairs = before.holes + own.holes;
}

enum {
    CM_COLUMNS_OF_A_LAUNCH = 32
};

typedef struct cm_column_move {
    char *target;
    const char *source;
    size_t unit;      /* bytes that move at a time */
    size_t width;     /* units in a record */
    cm_word *skipped; /* the column's count, or NULL if the list cannot skip */
    cm_word *error;   /* with a count: where a bad list is noted */
} cm_column_move;

typedef enum cm_record_job {
    CM_RECORDS_SELECT,    /* row i of the target is the source's record list[i] */
    CM_RECORDS_COPY,      /* one row, which is the whole column */
    CM_RECORDS_FILL_HOLES /* a row for each pair, of which there are at most `rows` */
} cm_record_job;

typedef struct cm_record_moves {
    cm_record_job job;
    size_t rows, count;
    cm_pairing pairing; /* to select, only its list counts */
    cm_column_move columns[CM_COLUMNS_OF_A_LAUNCH];
} cm_record_moves;

/* The row that a column's unit number `position` is in. */
CM_ON_BOTH_SIDES size_t cm_column_row(size_t position, size_t width)
{
    return width == 1                 ? position
           : (position | width) >> 32 ? position / width
                                      : (uint32_t)position / (uint32_t)width;
}

/* The unit that is to `record` what `position` is to `row`. */
CM_ON_BOTH_SIDES size_t cm_column_unit(size_t position, size_t width, size_t row, size_t record)
{
    return position + (record - row) * width;
}

CM_ON_BOTH_SIDES void cm_column_note_skips(const cm_record_moves *moves,
                                           const cm_column_move *column, cm_word skipped)
{
    if (skipped == 0 || !column->skipped)
        return;
    cm_word_add(column->skipped, skipped);
    cm_word_add(moves->pairing.list.skip_counts[1].mapped, skipped);
    cm_note_list_error(column->error, CM_LIST_OUT_OF_RANGE);
}

/* Passes on what the pairing found in the list. */
CM_ON_BOTH_SIDES void cm_column_note_pairing(const cm_record_moves *moves,
                                             const cm_column_move *column)
{
    if (*moves->pairing.repeats > 0)
        cm_note_list_error(column->error, CM_LIST_REPEATS);
    cm_column_note_skips(moves, column, *moves->pairing.skipped);
}

#ifndef __cplusplus
/* With the widest unit that the addresses and the record size allow. */
cm_column_move cm_column_move_of(char *target, const char *source, size_t record_size);

int cm_record_set_bits(size_t records);

/* How much memory a pairing of `rows` rows needs, and one that lies in such memory. */
size_t cm_pairing_bytes(size_t rows);
cm_pairing cm_pairing_in(void *memory, const cm_index_list *list, size_t rows);

/* The kernels, as loops on the calling thread. A pairing of several tiles needs its zeros. */
void cm_loop_mark_records(const cm_pairing *pairing);
void cm_loop_pair_records(const cm_pairing *pairing);
void cm_loop_move_records(const cm_record_moves *moves);
#endif

#endif
