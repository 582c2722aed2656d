#include "coherence/ensure.h"

#include "coherence/poison.h"
#include "storage/sides.h"

cm_status cm_side_create(cm_storage *storage, cm_side side)
{
    CM_TRY(cm_side_take(storage, side, storage->capacity, cm_slot(storage, side)));
    if (cm_checking()) {
        cm_check_poison_block(cm_side_block(storage, side), storage->ranges.size);
        cm_check_arm(storage, side, (cm_span){0, 0});
    }
    return CM_OK;
}
