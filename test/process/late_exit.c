/* Drops last references, with work still queued, after main() has returned. */
#include <cmbuffer.h>

#include <stdio.h>
#include <stdlib.h>

static cm_buffer *buffers[3];

static void drop_first(void)
{
    cm_buffer_decref(buffers[0]);
}

__attribute__((destructor)) static void drop_the_rest(void)
{
    cm_buffer_decref(buffers[1]);
    cm_buffer_decref(buffers[2]);
}

static cm_status start_work(cm_buffer **buffer)
{
    cm_status status = cm_buffer_create(1 << 22, NULL, buffer);
    if (status == CM_OK)
        status = cm_buffer_fill(*buffer, cm_all(), "ab", 2, NULL);
    return status == CM_OK ? cm_buffer_prefetch(*buffer, cm_all(), CM_HOST, NULL) : status;
}

int main(void)
{
    /* Registered before CUDA starts, so it runs after CUDA's own handlers. */
    if (atexit(drop_first) != 0)
        return EXIT_FAILURE;
    void *exposed = NULL;
    if (start_work(&buffers[0]) || start_work(&buffers[1]) ||
        cm_buffer_pointer(buffers[1], CM_DEVICE, &exposed) || start_work(&buffers[2])) {
        puts(cm_last_error());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
