#include "base/totals.h"

_Atomic uint64_t cm_totals[CM_COUNTERS];

void cm_totals_reset(void)
{
    for (int counter = 0; counter < CM_COUNTERS; counter++)
        cm_totals[counter] = 0;
}
