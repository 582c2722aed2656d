/* Compiled without unwind tables, so that no walk of the stack could tell who calls it. */
#include "bare_release.h"

void release_in_host_function(void *argument)
{
    late_release *release = argument;
    release->status = cm_release(&release->access);
}
