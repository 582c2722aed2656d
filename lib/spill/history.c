#include "spill/history.h"

#include <string.h>

static uint64_t difference(const cm_history *history, int one, int other)
{
    uint64_t a = history->gaps[one], b = history->gaps[other];
    return (a > b ? a - b : b - a) + (history->wants[one] != history->wants[other] ? a / 2 : 0);
}

/* The shift under which the gaps best repeat themselves. Few gaps agree by chance, so a share of
 * their sum counts against each shift, and weighs most on the long ones. */
static int find_period(const cm_history *history)
{
    const uint64_t *gaps = history->gaps;
    int count = history->uses - 1;
    uint64_t doubt = 0, least = UINT64_MAX;
    int best = 1;
    for (int i = 0; i < count; i++)
        doubt += gaps[i] / 64;
    for (int period = 1; period < count; period++) {
        uint64_t mismatch = doubt;
        for (int i = period; i < count; i++)
            mismatch += difference(history, i, i - period);
        mismatch /= (uint64_t)(count - period);
        if (mismatch < least) {
            least = mismatch;
            best = period;
        }
    }
    return best;
}

void cm_history_note(cm_history *history, uint64_t now, cm_want want)
{
    uint64_t gap = now - history->last;
    uint64_t error = now > history->next ? now - history->next : history->next - now;
    history->hits = (uint16_t)(history->hits << 1 | (history->uses >= 2 && error <= gap / 3));
    history->last = history->next = now;
    history->uses += history->uses <= CM_GAPS;
    if (history->uses == 1)
        return;
    memmove(history->gaps + 1, history->gaps, (CM_GAPS - 1) * sizeof *history->gaps);
    memmove(history->wants + 1, history->wants, CM_GAPS - 1);
    history->gaps[0] = gap;
    history->wants[0] = (uint8_t)want;
    int period = find_period(history);
    history->next += history->gaps[period - 1];
    history->next_want = history->wants[period - 1];
}

/* Half of the forecasts have held, or the last four. A single one may be chance. */
bool cm_history_is_regular(const cm_history *history)
{
    int hits = __builtin_popcount(history->hits), forecasts = history->uses - 2;
    return (history->hits & 15) == 15 || (hits >= 2 && 2 * hits >= forecasts);
}
