/* Downloads a buffer and drops it in a destructor function. With an argument, it leaks another. */
#include <cmbuffer.h>

#include <stdlib.h>

static cm_buffer *late, *later, *leaked;

__attribute__((destructor)) static void read_and_drop(void)
{
    cm_buffer_prefetch(late, cm_all(), CM_HOST, NULL);
    cm_buffer_decref(late);
}

__attribute__((destructor(102))) static void drop_last(void)
{
    cm_buffer_decref(later);
}

int main(int argc, char **argv)
{
    if (argc > 1 && cm_buffer_create(8, &(cm_buffer_options){.name = argv[1]}, &leaked))
        return EXIT_FAILURE;
    return cm_buffer_create(8, NULL, &later) ||
           cm_buffer_create(100, &(cm_buffer_options){.name = "late"}, &late) ||
           cm_buffer_fill(late, cm_all(), "x", 1, NULL);
}
