/* Exits with 77, which Meson shows as a skip, if the GPU that CM_BACKEND asks for is absent. */
#include <cmbuffer.h>

#include <stdio.h>

int main(void)
{
    cm_status status = cm_init();
    if (status == CM_OK)
        return 0;
    fprintf(stderr, "%s\n", cm_last_error());
    return status == CM_ERROR_NO_DEVICE ? 77 : 1;
}
