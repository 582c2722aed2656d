/* A launch that names no stream runs at once, ahead of the recorded work that it should follow. If
 * the caller's stream keeps order with such launches, the bytes of a writing access are saved, so
 * that the launch can be undone and the body called instead. */
#ifndef CM_STEP_UNDO_H
#define CM_STEP_UNDO_H

#include "storage/storage.h"

typedef struct cm_saved {
    cm_storage *storage;
    cm_span span;
    cm_block *copy; /* NULL if nothing is saved */
} cm_saved;

/* The storage has an open access, which keeps its device side in place. If it `must`, it takes
 * host memory where the device has none. */
cm_status cm_save(cm_storage *storage, cm_span span, const cm_queue *queue, bool must,
                  cm_saved *out);
cm_status cm_restore(const cm_saved *saved, const cm_queue *queue);
void cm_saved_free(cm_saved *saved);

#endif
