/* Buffers that the library makes on its own account. */
#ifndef CM_CORE_LIFETIME_H
#define CM_CORE_LIFETIME_H

#include "storage/storage.h"

/* A resident buffer that neither the counters nor the report show. */
cm_status cm_create_unlisted(const char *name, size_t size, int device, cm_buffer **out);

/* An unwritten buffer with the size, name, flags and device of `model`, and a device side if that
 * has one. It also tells whether the model is all unwritten. */
cm_status cm_create_like(const cm_buffer *model, bool *is_unwritten, cm_buffer **out);

#endif
