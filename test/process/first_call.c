/* Usage: first_call [fork] create|stable|wrap [fork]. Its first call makes a buffer that way. It
 * fills that on the device, reads it back, and prints the back end's name or what went wrong. A
 * child that is forked first does the same; one that is forked last only exits. */
#include <cmbuffer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* The parent goes on once the child has ended. */
static bool is_child(void)
{
    fflush(stdout);
    pid_t child = fork();
    int status = 0;
    if (child != 0 && (waitpid(child, &status, 0) != child || status != 0))
        puts("cmbuffer's child failed");
    return child == 0;
}

int main(int argc, char **argv)
{
    bool forks_first = argc > 2 && strcmp(argv[1], "fork") == 0;
    if (forks_first)
        is_child();
    cm_buffer *buffer = NULL;
    char bytes[SIZE] = "";
    cm_status status = make(argv[1 + forks_first], &buffer);
    if (status == CM_OK)
        status = cm_buffer_fill(buffer, cm_all(), "x", 1, NULL);
    if (status == CM_OK)
        status = cm_buffer_read(buffer, cm_all(), bytes, NULL);
    if (status == CM_OK)
        puts(bytes[SIZE - 1] == 'x' ? cm_backend_name() : "wrong bytes");
    else
        printf("%s: %s\n", cm_status_name(status), cm_last_error());
    if (strcmp(argv[argc - 1], "fork") == 0 && is_child())
        exit(EXIT_SUCCESS);
    cm_buffer_decref(buffer);
    return status != CM_OK;
}
