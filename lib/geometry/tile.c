#include "geometry/tile.h"

void cm_loop_table(const cm_table_launch *launch, char *const *slots)
{
    for (const cm_tile *tile = launch->tiles; tile < launch->tiles + launch->tile_count; tile++) {
        const cm_job *job = (const void *)(launch->table + tile->job);
        for (size_t thread = 0; thread < cm_min(job->size, CM_TILE_THREADS); thread++)
            if (job->form == CM_FORM_WIDE)
                cm_do_wide_share(job, slots, cm_share_of(*tile, thread));
            else
                cm_do_share(job, slots, cm_share_of(*tile, thread));
    }
}
