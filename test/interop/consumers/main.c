/* The smallest user of the library. The fill of three bytes needs its embedded kernels on a GPU. */
#include <cmbuffer.h>

#include <stdio.h>
#include <string.h>

int main(void)
{
    char text[7] = "";
    cm_buffer *buffer;
    if (cm_buffer_create(6, NULL, &buffer) != CM_OK ||
        cm_buffer_fill(buffer, cm_all(), "abc", 3, NULL) != CM_OK ||
        cm_buffer_read(buffer, cm_all(), text, NULL) != CM_OK) {
        fprintf(stderr, "%s\n", cm_last_error());
        return 1;
    }
    cm_buffer_decref(buffer);
    printf("cmbuffer %d on %s: %s\n", cm_version(), cm_backend_name(), text);
    return cm_version() == CM_VERSION && strcmp(text, "abcabc") == 0 ? 0 : 1;
}
