/* A slab is one allocation, cut into up to 64 slots of one size. Small pinned blocks share slabs
 * because a registration is slow. Device blocks share them where CUDA would waste much of a granule
 * on each. The budget is charged for a device slab as a whole. */
#ifndef CM_MEMORY_SLAB_H
#define CM_MEMORY_SLAB_H

#include "memory/block.h"

#include <cmbuffer/counters.h>

#define CM_LARGEST_PINNED_SLOT CM_MIB

enum {
    CM_MOST_SLOTS = 64
};

typedef struct cm_slab cm_slab;

/* Whether the library's own blocks of that kind and size lie in slabs. */
bool cm_slabs_serve(cm_block_kind kind, size_t size);

/* What the next such device block would take from the budget: nothing, if a slot is free. */
size_t cm_slabs_next_charge(int device, size_t size);

/* Gives such a block its `place` and `slab`. It fails as cm_pages_allocate() or the device does. */
cm_status cm_slab_allocate(cm_block *block);

/* A last resort for any device block: the smallest free slot that holds it. */
bool cm_slab_take_larger(cm_block *block);

void cm_slab_free(cm_block *block);

/* What no block occupies of a slab counts as in use while a buffer has one of its slots, or as
 * staging memory. The second gives that share of a counter. */
void cm_slab_count_user(cm_slab *slab, int change);
size_t cm_slabs_unused(cm_counter counter);

#endif
