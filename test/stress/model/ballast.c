/* Under a budget, many calls find all but a little of it taken by resident buffers. The model's own
 * calls, which must not fail, never do. */
#include "world.h"

enum {
    MOST_PIECES = 32
};

static cm_buffer *pieces[MOST_PIECES];
static size_t piece_count;

size_t ballast_budget(void)
{
    return world.plan.max_size * 128 + (on_gpu() ? 64 * MIB : 512 * KIB);
}

/* Powers of two are not rounded up. A piece that does not fit has spilled all that can be. */
static void load(int device)
{
    size_t left = ballast_budget() - below(4 * world.plan.max_size);
    const size_t used =
        cm_count(NULL, CM_COUNT_DEVICE_BYTES) - scratch_size() * (size_t)world.plan.devices;
    left -= one_in(2) ? smaller(left, below(used + 1)) : 0;
    const cm_buffer_options options = {
        "ballast", CM_BUFFER_RESIDENT | CM_BUFFER_ON_DEVICE, device, {0}};
    for (size_t size = (size_t)1 << 40; size >= 256 && piece_count < MOST_PIECES; size /= 2)
        if (size <= left && cm_buffer_create(size, &options, &pieces[piece_count]) == CM_OK) {
            piece_count++;
            left -= size;
        }
}

bool ballast_load(void)
{
    if (!world.plan.budgeted || !one_in(on_gpu() ? 6 : 2))
        return false;
    load((int)below((size_t)world.plan.devices));
    journal("  with ballast");
    return true;
}

void ballast_drop(void)
{
    const uint64_t held =
        cm_count(NULL, CM_COUNT_DEVICE_BYTES) + cm_count(NULL, CM_COUNT_CACHED_DEVICE_BYTES);
    while (piece_count > 0)
        cm_buffer_decref(pieces[--piece_count]);
    require(!world.plan.budgeted ||
                held <= (scratch_size() + ballast_budget()) * (size_t)world.plan.devices,
            "the budget is exceeded");
}
