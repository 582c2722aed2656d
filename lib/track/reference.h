/* What the bytes of a block should hold, as far as that is known. A page of one value, such as
 * poison, takes no memory. Bytes for which there is no memory become unknown. */
#ifndef CM_TRACK_REFERENCE_H
#define CM_TRACK_REFERENCE_H

#include "track/marks.h"

#define CM_NO_DIFFERENCE SIZE_MAX

typedef struct cm_reference {
    cm_marks known;
    size_t size;
    struct cm_reference_page *pages;
} cm_reference;

/* All bytes start unknown. False if memory runs out. */
bool cm_reference_init(cm_reference *reference, size_t size);
void cm_reference_free(cm_reference *reference);

/* Makes it hold at least `size` bytes. The new ones are unknown. */
cm_status cm_reference_grow(cm_reference *reference, size_t size);

void cm_reference_forget(cm_reference *reference, const cm_grid *bytes);
void cm_reference_fill(cm_reference *reference, cm_span span, uint8_t value);

/* Takes `bytes` for those of `span`. Gives the first offset that was known to hold another value.
 */
size_t cm_reference_update(cm_reference *reference, cm_span span, const uint8_t *bytes);

#endif
