/* Handles: roots, views, and those that checking mode keeps after their end. */
#ifndef CM_STORAGE_HANDLES_H
#define CM_STORAGE_HANDLES_H

#include "storage/storage.h"

/* Each has one reference. A root has no storage yet, and a view needs its root's lock. */
cm_buffer *cm_handle_create_root(const char *name);
cm_buffer *cm_handle_create_view(cm_buffer *root, cm_span window);

void cm_handle_free(cm_buffer *buffer);

/* For calls with no status: false for NULL, in a forked child, and for a freed buffer, which it
 * reports. */
bool cm_is_usable(const cm_buffer *buffer, const char *function);

void cm_handles_stop(void);

#endif
