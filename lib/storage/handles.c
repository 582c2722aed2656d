#include "storage/handles.h"

#include "base/heap.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Checking mode keeps this many freed handles, to recognise their use. */
enum {
    QUARANTINE = 16384
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cm_buffer *quarantine[QUARANTINE];
static size_t quarantined;

/* Not calloc(), which bypasses the thread's own cache of small pieces. */
static cm_buffer *create(cm_buffer *root, size_t extra_size)
{
    cm_buffer *buffer = cm_reallocate(NULL, sizeof *buffer + extra_size);
    if (buffer)
        *buffer = (cm_buffer){.root = root ? root : buffer, .references = 1};
    return buffer;
}

cm_buffer *cm_handle_create_root(const char *name)
{
    size_t name_size = strlen(name) + 1;
    cm_buffer *buffer = create(NULL, name_size);
    if (buffer)
        memcpy(buffer->name, name, name_size);
    return buffer;
}

cm_buffer *cm_handle_create_view(cm_buffer *root, cm_span window)
{
    cm_buffer *view = create(root, sizeof(cm_interval));
    if (view) {
        cm_view_window(view)->span = window;
        cm_intervals_insert(&root->views, cm_view_window(view));
    }
    return view;
}

void cm_handle_free(cm_buffer *buffer)
{
    if (cm_checking()) {
        pthread_mutex_lock(&lock);
        cm_buffer **slot = &quarantine[quarantined++ % QUARANTINE];
        cm_buffer *oldest = *slot;
        *slot = buffer;
        pthread_mutex_unlock(&lock);
        buffer = oldest;
    }
    free(buffer);
}

bool cm_is_usable(const cm_buffer *buffer, const char *function)
{
    if (!buffer || cm_forked)
        return false;
    if (cm_blame(cm_require_buffer(buffer), function, cm_name_of(buffer)) == CM_OK)
        return true;
    fprintf(stderr, "cmbuffer: %s\n", cm_last_error());
    return false;
}

void cm_handles_stop(void)
{
    for (size_t i = 0; i < cm_min(quarantined, QUARANTINE); i++) {
        free(quarantine[i]);
        quarantine[i] = NULL;
    }
    quarantined = 0;
}
