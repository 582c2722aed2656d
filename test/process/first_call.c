/* Usage: first_call create|stable|wrap. Its first call makes a buffer that way. It fills that on
 * the device, reads it back, and prints the back end's name or what went wrong. */
#include <cmbuffer.h>

#include <stdio.h>
#include <string.h>

enum {
    SIZE = 64
};

static cm_status make(const char *how, cm_buffer **out)
{
    static char memory[SIZE];
    const cm_buffer_options options = {.name = "first"};
    if (strcmp(how, "stable") == 0)
        return cm_buffer_create_stable(SIZE, 0, &options, out);
    if (strcmp(how, "wrap") == 0)
        return cm_buffer_wrap(CM_HOST, memory, SIZE, NULL, NULL, &options, out);
    return cm_buffer_create(SIZE, &options, out);
}

int main(int argc, char **argv)
{
    cm_buffer *buffer = NULL;
    char bytes[SIZE] = "";
    cm_status status = make(argv[argc - 1], &buffer);
    if (status == CM_OK)
        status = cm_buffer_fill(buffer, cm_all(), "x", 1, NULL);
    if (status == CM_OK)
        status = cm_buffer_read(buffer, cm_all(), bytes, NULL);
    if (status == CM_OK)
        puts(bytes[SIZE - 1] == 'x' ? cm_backend_name() : "wrong bytes");
    else
        printf("%s: %s\n", cm_status_name(status), cm_last_error());
    cm_buffer_decref(buffer);
    return status != CM_OK;
}
