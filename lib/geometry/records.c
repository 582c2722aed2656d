#include "geometry/records.h"

#include <string.h>

enum {
    WIDEST_UNIT = 16,
    TILE_ROWS = 1024,
    MOST_TILES = 1024, /* each sums the counts of those before it */
    MOST_ROWS_OF_ONE_TILE = 2048
};

cm_column_move cm_column_move_of(char *target, const char *source, size_t record_size)
{
    size_t bits = WIDEST_UNIT | (uintptr_t)target | (uintptr_t)source | record_size;
    size_t unit = bits & -bits;
    return (cm_column_move){target, source, unit, record_size / unit, NULL, NULL};
}

/* At most half full. */
int cm_record_set_bits(size_t records)
{
    return 64 - __builtin_clzll(2 * records - 1);
}

static cm_pairing measure(size_t rows)
{
    cm_pairing pairing = {.rows = rows, .listed.bits = cm_record_set_bits(rows)};
    pairing.tile_rows = rows <= MOST_ROWS_OF_ONE_TILE
                            ? rows
                            : cm_round_up(cm_divide_up(rows, MOST_TILES), TILE_ROWS);
    pairing.tiles = cm_divide_up(rows, pairing.tile_rows);
    pairing.zeroed_words = 3 + 2 * pairing.tiles + ((size_t)1 << pairing.listed.bits) +
                           cm_divide_up(2 * rows, sizeof(cm_word));
    return pairing;
}

size_t cm_pairing_bytes(size_t rows)
{
    return 2 * rows * sizeof(size_t) + measure(rows).zeroed_words * sizeof(cm_word);
}

cm_pairing cm_pairing_in(void *memory, const cm_index_list *list, size_t rows)
{
    cm_pairing pairing = measure(rows);
    pairing.list = *list;
    pairing.holes = memory;
    pairing.survivors = pairing.holes + rows;
    pairing.pairs = (void *)(pairing.survivors + rows);
    pairing.skipped = pairing.pairs + 1;
    pairing.repeats = pairing.skipped + 1;
    pairing.holes_in = pairing.repeats + 1;
    pairing.gone_in = pairing.holes_in + pairing.tiles;
    pairing.listed.slots = pairing.gone_in + pairing.tiles;
    pairing.is_hole = (uint8_t *)(pairing.listed.slots + ((size_t)1 << pairing.listed.bits));
    pairing.is_gone = pairing.is_hole + rows;
    return pairing;
}

void cm_loop_mark_records(const cm_pairing *pairing)
{
    for (size_t row = 0; row < pairing->rows; row++)
        cm_pairing_mark(pairing, row);
}

static cm_ranks sum(cm_ranks a, cm_ranks b)
{
    return (cm_ranks){a.holes + b.holes, a.survivors + b.survivors};
}

void cm_loop_pair_records(const cm_pairing *pairing)
{
    if (pairing->tiles == 1) {
        memset(pairing->pairs, 0, pairing->zeroed_words * sizeof(cm_word));
        cm_loop_mark_records(pairing);
    }
    cm_ranks before_tile = {0, 0};
    for (size_t tile = 0; tile < pairing->tiles; tile++) {
        if (tile > 0)
            before_tile = sum(before_tile, cm_pairing_count_tile(pairing, tile - 1));
        cm_ranks before = before_tile;
        for (size_t row = tile * pairing->tile_rows; row < (tile + 1) * pairing->tile_rows; row++) {
            cm_ranks own = cm_pairing_count_row(pairing, row);
            cm_pairing_place(pairing, row, own, before);
            before = sum(before, own);
        }
    }
}

static void move_unit(const cm_column_move *column, size_t to, size_t from)
{
    memcpy(column->target + to * column->unit, column->source + from * column->unit, column->unit);
}

static void select_records(const cm_record_moves *moves, const cm_column_move *column)
{
    const cm_index_list *list = &moves->pairing.list;
    size_t width = column->width;
    for (size_t position = 0; position < moves->rows * width; position++) {
        size_t row = cm_column_row(position, width), record = cm_indices_record(list, row);
        if (record < list->limit) {
            move_unit(column, position, cm_column_unit(position, width, row, record));
        } else {
            memset(column->target + position * column->unit, 0, column->unit);
            cm_column_note_skips(moves, column, position == row * width);
        }
    }
}

static void fill_holes(const cm_record_moves *moves, const cm_column_move *column)
{
    const cm_pairing *pairing = &moves->pairing;
    size_t width = column->width;
    for (size_t position = 0; position < *pairing->pairs * width; position++) {
        size_t row = cm_column_row(position, width);
        move_unit(column, cm_column_unit(position, width, row, pairing->holes[row]),
                  cm_column_unit(position, width, row, pairing->survivors[row]));
    }
    cm_column_note_pairing(moves, column);
}

void cm_loop_move_records(const cm_record_moves *moves)
{
    for (size_t i = 0; i < moves->count; i++) {
        const cm_column_move *column = &moves->columns[i];
        if (moves->job == CM_RECORDS_SELECT)
            select_records(moves, column);
        else if (moves->job == CM_RECORDS_FILL_HOLES)
            fill_holes(moves, column);
        else
            memcpy(column->target, column->source, column->width * column->unit);
    }
}
