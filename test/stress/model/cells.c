/* The plain arrays. What these functions return lasts for one step. */
#include "world.h"

#include <string.h>

cell *undefined_cells(size_t count)
{
    return memset(temporary(count * sizeof(cell)), UNDEFINED, count * sizeof(cell));
}

cell *random_cells(size_t count)
{
    cell *cells = temporary(count * sizeof *cells);
    for (size_t i = 0; i < count; i++)
        cells[i] = (cell)(random_next(&world.random) % 256);
    return cells;
}

cell *gather(const cell *cells, const shape *from)
{
    cell *values = undefined_cells(from->count);
    for (size_t i = 0; i < from->count; i++)
        if (from->at[i] != SKIPPED)
            values[i] = cells[from->at[i]];
    return values;
}

/* `from`, which may be NULL, is where the values came from: what it skipped is not written. */
void scatter(cell *cells, const shape *to, const cell *values, const shape *from)
{
    for (size_t i = 0; i < to->count; i++)
        if (to->at[i] != SKIPPED && !(from && from->at[i] == SKIPPED))
            cells[to->at[i]] = values[i];
    for (size_t i = 0; to->repeated != SKIPPED && i < to->region.width; i++)
        cells[to->repeated + i] = UNDEFINED;
}

void forget(cell *cells, const shape *where)
{
    scatter(cells, where, undefined_cells(where->count), NULL);
}

/* Lays dense values out as in memory, from offset 0 and with undefined gaps. */
cell *spread(const shape *where, const cell *values)
{
    cell *cells = undefined_cells(where->end);
    scatter(cells, where, values, NULL);
    return cells;
}

/* Checking mode reports a read of nothing but unwritten bytes. */
bool may_read(const cell *cells, const shape *where)
{
    for (size_t i = 0; world.plan.checking && i < where->count; i++)
        if (cells[where->at[i]] != UNDEFINED)
            return true;
    return !world.plan.checking;
}
