/* Usage: starter [KEY VALUE]. Starts the runtime with that setting. If no back end is named, it
 * starts twice, and then names the default while it runs. */
#include <cmbuffer.h>

#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc == 3 && cm_configure(argv[1], argv[2]) != CM_OK)
        return EXIT_FAILURE;
    if (getenv("CM_BACKEND"))
        return cm_init();
    return cm_init() || cm_shutdown() || cm_init() || cm_configure("backend", "auto") ||
           cm_configure("backend", NULL);
}
